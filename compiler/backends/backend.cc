#include "compiler/backends/backend.h"

#include "base/status.h"
#include "compiler/backends/kernel.h"

namespace tenon::backends {

using graph::Expr;

absl::StatusOr<Expr> Backend::Legalize(const Expr& function, OwnsDevice /*owns*/) const {
  return function;
}

absl::StatusOr<Expr> Backend::Specialize(const Expr& function, OwnsDevice /*owns*/) const {
  return function;
}

absl::StatusOr<Expr> Backend::Pack(const Expr& function, OwnsDevice /*owns*/) const {
  return function;
}

absl::StatusOr<Expr> Backend::Outline(const Expr& function, OwnsDevice /*owns*/) const {
  return function;
}

absl::StatusOr<Expr> Backend::Chain(const Expr& function, OwnsDevice /*owns*/) const {
  return function;
}

std::vector<std::string> Backend::FeaturesFor(const graph::Primitive& /*primitive*/) const {
  return {};
}

std::vector<std::string> Backend::FeaturesForLoops(const loop::Function& /*function*/) const {
  return {};
}

loop::Work Backend::WorkOf(const graph::Primitive& primitive) const {
  return Kernel(primitive, "").CountWork();
}

absl::StatusOr<KernelCode> Backend::EmitForeign(std::string_view /*kernel*/,
                                                const loop::Function& definition,
                                                size_t /*input_count*/) const {
  return InputError(definition.name, " is a CUDA kernel, so its target must be cuda, and not ",
                    capabilities_.kind);
}

std::string Backend::SourceOf(std::span<const std::string_view> /*objects*/) const { return ""; }

}  // namespace tenon::backends
