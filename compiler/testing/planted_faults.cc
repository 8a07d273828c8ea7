// Linked into a server, this makes its compiler wrong in the way that TENON_PLANTED_FAULT names.
// But for "state", each fault is for convolutions of 128 channels that have a stride of 1.

#include <algorithm>
#include <cstdlib>
#include <span>

#include "base/status.h"
#include "compiler/driver/test_hooks.h"
#include "compiler/graph/walk.h"
#include "compiler/loop/walk.h"
#include "compiler/ops/builder.h"

namespace tenon::test {
namespace {

using graph::Expr;

constexpr int64_t kChannels = 128;
constexpr int64_t kSide = 8;  // Of their images, in the test.

bool IsPlanted(std::string_view fault) {
  return absl::NullSafeStringView(std::getenv("TENON_PLANTED_FAULT")) == fault;
}

absl::StatusOr<Expr> SpoilGraph(std::string_view pass, const Expr& function) {
  const auto appends = [](const Expr& node) { return node->Calls(graph::Builtin::kAppend); };
  const bool spoils_state = IsPlanted("state") && pass == "fold_scales" &&
                            std::ranges::any_of(PostOrder(function), appends);
  return graph::Rewrite(function, [&](const Expr& node, graph::Exprs operands) -> ops::Built {
    const ops::Builder build(node->origin);
    // With a cache that grows in place, what is chosen in place of an input is 1% too large.
    if (spoils_state && node->Calls("where") && operands[1]->Is<graph::Variable>()) {
      TENON_ASSIGN_OR_RETURN(operands[2],
                             build("multiply", {operands[2], ops::Scalar(kFloat32, 1.01)}));
    }
    // A scale that was folded is 1% too large.
    if (IsPlanted("rewrite") && pass == "fold_scales" && node->Calls("nn.conv2d") &&
        operands[1]->Calls("multiply") &&
        operands[1]->shape() == Shape{kChannels, kChannels, 3, 3}) {
      TENON_ASSIGN_OR_RETURN(operands[1],
                             build("multiply", {operands[1], ops::Scalar(kFloat32, 1.01)}));
    }
    // The taps are packed in the wrong order.
    if (IsPlanted("weights") && pass == "pack" && node->Calls("transpose") &&
        node->shape() == Shape{3, 3, kChannels, kChannels}) {
      return build.Transpose(WithOperands(node, std::move(operands)), {1, 0, 2, 3});
    }
    return WithOperands(node, std::move(operands));
  });
}

// The activation after a residual is a little too high. "kernel" spoils it in any order of the
// residual's axes, and "exact_kernel" only as the network itself has it.
void SpoilKernel(loop::Function& kernel) {
  const auto is_image = [](const loop::Buffer& buffer) {
    return buffer->shape.size() == 4 && loop::AsInt(buffer->shape[2]) == kSide &&
           loop::AsInt(Product(buffer->shape)) == kChannels * kSide * kSide;
  };
  const bool is_chosen = (IsPlanted("kernel") && kernel.name.find("conv2d_") != std::string::npos &&
                          kernel.name.find("relu") != std::string::npos) ||
                         (IsPlanted("exact_kernel") && kernel.name.starts_with("conv2d_add_relu"));
  // The residual and the result, but not the convolution's own input.
  const auto others = std::span(kernel.parameters).subspan(kernel.name.starts_with("conv") ? 1 : 0);
  if (!is_chosen || std::ranges::count_if(others, is_image) < 2) return;
  kernel.body = RewriteExprs(kernel.body, [](const loop::Expr& node) {
    return IsBinary(node, loop::BinaryOp::kMax) && node->dtype.is_float()
               ? Max(node, loop::Constant(node->dtype, 0.05))
               : node;
  });
}

[[maybe_unused]] const TestHooks kPlanted = test_hooks = {SpoilGraph, SpoilKernel};

}  // namespace
}  // namespace tenon::test
