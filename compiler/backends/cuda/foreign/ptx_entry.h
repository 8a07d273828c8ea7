// Reads just enough of a module of PTX to launch one of its entries safely.

#ifndef TENON_COMPILER_BACKENDS_CUDA_FOREIGN_PTX_ENTRY_H_
#define TENON_COMPILER_BACKENDS_CUDA_FOREIGN_PTX_ENTRY_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/dtype.h"

namespace tenon::backends {

struct PtxParameter {
  bool Takes(DType dtype) const;
  // "a float of 4 bytes"
  std::string ToString() const;

  char kind;  // As its type starts: 'f', 'u' or 's'; or 'b', which may be anything.
  int64_t bytes;
};

// The architecture that it names, or nothing.
std::string TargetOfPtx(std::string_view ptx);

// An input error, which lists the entries, if none has this name.
absl::StatusOr<std::vector<PtxParameter>> ParametersOfEntry(std::string_view ptx,
                                                            std::string_view name);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_FOREIGN_PTX_ENTRY_H_
