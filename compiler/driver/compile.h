// The compiler: a model and a target map in, an artifact out.

#ifndef TENON_COMPILER_DRIVER_COMPILE_H_
#define TENON_COMPILER_DRIVER_COMPILE_H_

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/blobs/blob_folder.h"
#include "compiler/driver/tuning_records.h"

namespace tenon {

namespace v1 {
class CompileResult;
class CompileSpec;
class DiffResult;
class PlanResult;
class PlanSettings;
}  // namespace v1

// What a compile may use besides its spec. Only the tuning affects the artifact's bytes.
struct CompileEnvironment {
  // Holds the source's blobs, and receives the artifact's.
  BlobFolder blobs;
  // A folder of compiled kernels that compiles share. Empty for none.
  std::string kernel_cache;
  std::optional<TuningFile> tuning;
  // The most kernels to compile at once.
  int threads = 1;
  // Told of each stage as it starts, and of steps within it; `total` is 0 for a stage with no
  // steps. Calls come from any thread, one at a time. May be empty.
  std::function<void(std::string_view stage, int done, int total)> progress;
};

// Compiles the model of `spec`. A bare target resolves as it does with no runner; a caller that
// knows the device calls ResolveTargetMap first. Equal specs give equal bytes from one build of
// the compiler.
absl::StatusOr<v1::CompileResult> Compile(const v1::CompileSpec& spec,
                                          const CompileEnvironment& environment);

// The programs that Compile may start: each ptxas, in the order that it tries them.
std::vector<std::string> ExternalPrograms();
// Likewise, the folders of the libraries and the headers that it may read.
std::vector<std::string> ExternalFolders();

// Infers the types of the model of `spec` and plans its devices. It runs no other pass, needs no
// code generator, and leaves open whatever extents of a module `spec` does not bind.
absl::StatusOr<v1::PlanResult> Plan(const v1::CompileSpec& spec, const v1::PlanSettings& settings,
                                    const BlobFolder& blobs);

// Compares two models after type inference, up to the names of their local variables.
absl::StatusOr<v1::DiffResult> Diff(const v1::CompileSpec& left, const v1::CompileSpec& right,
                                    const BlobFolder& blobs);

}  // namespace tenon

#endif  // TENON_COMPILER_DRIVER_COMPILE_H_
