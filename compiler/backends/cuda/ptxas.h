#ifndef TENON_COMPILER_BACKENDS_CUDA_PTXAS_H_
#define TENON_COMPILER_BACKENDS_CUDA_PTXAS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace tenon::backends {

// The CUDA toolkit's assembler. What it makes spares a runner's driver the work.
struct Ptxas {
  // A cubin. It is empty if there is no ptxas, or one that is too old or too new for the module.
  absl::StatusOr<std::string> Assemble(std::string_view ptx, const std::string& architecture) const;

  std::string path;      // Empty if there is none.
  std::string identity;  // It changes when the program does.
};

// The first on PATH, in $CUDA_HOME/bin or in /usr/local/cuda/bin.
const Ptxas& InstalledPtxas();

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_PTXAS_H_
