// NVIDIA's compiler of CUDA C++, a library that is loaded when it is first needed. It is looked for
// in $CUDA_HOME, in the toolkit of each ptxas, and in /usr/local/cuda.

#ifndef TENON_COMPILER_BACKENDS_CUDA_FOREIGN_NVRTC_H_
#define TENON_COMPILER_BACKENDS_CUDA_FOREIGN_NVRTC_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace tenon::backends {

struct CudaCode {
  std::string ptx;
  std::string cubin;  // May be empty.
  std::string entry;  // As the PTX names it.
};

// `file` is what messages and the PTX's line numbers call the source. The compiler's complaints are
// an input error, and it is kUnimplemented if there is no compiler.
absl::StatusOr<CudaCode> CompileCuda(const std::string& source, const std::string& file,
                                     const std::string& entry, const std::string& architecture);

// The folders of the library and of the toolkit's headers. Empty if there is no library.
std::vector<std::string> NvrtcFolders();

// It changes when the library does.
std::string NvrtcIdentity();

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_FOREIGN_NVRTC_H_
