#ifndef TENON_COMPILER_BACKENDS_CUDA_PTXAS_H_
#define TENON_COMPILER_BACKENDS_CUDA_PTXAS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace tenon::backends {

// The CUDA toolkit's assembler. What it makes spares a runner's driver the work.
struct Ptxas {
  // A cubin. It is empty if there is no ptxas, or one that is too old or too new for the module.
  absl::StatusOr<std::string> Assemble(std::string_view ptx, const std::string& architecture) const;

  std::string path;      // Empty if there is none.
  std::string identity;  // It changes when the program does.
};

// Each ptxas on PATH, in $CUDA_HOME/bin and in /usr/local/cuda/bin, in that order.
std::vector<std::string> PtxasCandidates();

// The first of those that this process can run.
const Ptxas& InstalledPtxas();

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_PTXAS_H_
