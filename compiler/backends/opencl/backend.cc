#include "compiler/backends/opencl/backend.h"

#include "compiler/backends/gpu/backend.h"
#include "compiler/backends/opencl/emit.h"

namespace tenon::backends {
namespace {

constexpr char kKind[] = "opencl";

// Its code is for any device, so it keeps within limits that nearly all of them have.
class OpenClBackend : public GpuBackend {
 public:
  OpenClBackend()
      : GpuBackend({.kind = kKind, .tuning_key = kKind, .cache_key = kKind},
                   {.max_threads = 256, .shared_bytes = 32 << 10, .has_math_library = true}) {}

 private:
  absl::StatusOr<std::string> EmitSource(const loop::GpuFunction& function,
                                         CodeForm form) const override {
    return form == CodeForm::kLlvmText ? "" : GenerateOpenCl(function);
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> CreateOpenClBackend(const Target& /*target*/,
                                                             const BackendOptions& /*options*/) {
  return std::make_unique<OpenClBackend>();
}

}  // namespace tenon::backends
