#include <algorithm>
#include <numeric>
#include <utility>

#include "base/status.h"
#include "compiler/backends/cuda/passes/passes.h"
#include "compiler/graph/op.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/loop/fold.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/window.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Ints;
using graph::Role;
using loop::RoundUp;
using ops::Builder;
using ops::Built;

// The halves in 16 bytes.
constexpr int64_t kUnit = 8;
// A smaller product takes less time than a launch that pads for it.
constexpr double kFewestProducts = 1 << 24;
// Padding copies an operand, which pays only if each of its elements is then used this often.
constexpr int64_t kFewestUses = 16;

// `widths` are those before and after each of the last axes.
Built Padded(const Builder& build, const Expr& tensor, Ints widths) {
  if (std::ranges::count(widths, 0) == std::ssize(widths)) return tensor;
  widths.insert(widths.begin(), 2 * tensor->rank() - widths.size(), 0);
  return build("nn.pad", {tensor, ops::Scalar(tensor->dtype(), 0)}, {{"pad_width", widths}});
}

int64_t Shortfall(int64_t extent, int64_t unit = kUnit) { return RoundUp(extent, unit) - extent; }

// Where the window moves by an even number of pixels, half as many channels align it. The padding
// across then goes into the image, so that each row of a window is one aligned run.
Built AlignedConvolution(const Builder& build, const Expr& call, int64_t more_columns) {
  const Expr& images = call->operands[0];
  graph::Attributes attributes = call->attributes();
  attributes.erase("channels");
  Ints padding = ops::PaddingOf(attributes);
  Ints widths = {0, 0, 0, Shortfall(images->shape()[3])};
  if (widths[3] > 0 && images->shape()[3] < kUnit && attributes.List("dilation")[1] == 1) {
    const int64_t pixels = attributes.List("strides")[1] % 2 == 0 ? 2 : 1;
    const int64_t width = images->shape()[2] + padding[1] + padding[3];
    widths = {padding[1], padding[3], 0, Shortfall(images->shape()[3], kUnit / pixels)};
    // One more pixel must not make room for one more window.
    if (width % pixels != 0 && call->operands[1]->shape()[1] % 2 == 1) ++widths[1];
    if ((images->shape()[2] + widths[0] + widths[1]) % pixels != 0)
      widths[3] = Shortfall(images->shape()[3]);
    padding[1] = padding[3] = 0;
  }
  attributes["padding"] = padding;
  return build(call->op().name,
               {Padded(build, images, widths),
                Padded(build, call->operands[1], {0, widths[3], 0, more_columns})},
               attributes);
}

Built Aligned(const Expr& call) {
  const bool is_convolution = call->Calls(Role::kConvolution);
  if (call->op().fusion != graph::Fusion::kWindow || !call->dtype().is_half() ||
      TouchesOpenExtent(*call) ||
      (is_convolution &&
       (call->attributes().Int("groups") != 1 || call->attributes().Text("data_layout") != "NHWC")))
    return call;
  const Expr& left = call->operands[0];
  const Expr& right = call->operands[1];
  const int64_t columns = call->shape().back();
  const int64_t more_depth = Shortfall(left->shape().back());
  const int64_t more_columns = Shortfall(columns);
  const auto size = [](const Shape& shape) {
    return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
  };
  const double depth = is_convolution ? size(right->shape()) / static_cast<double>(columns)
                                      : static_cast<double>(left->shape().back());
  if (more_depth + more_columns == 0 || columns < kFewestUses ||
      !(size(call->shape()) * depth >= kFewestProducts))
    return call;

  const Builder build(call->origin);
  Built padded = is_convolution ? AlignedConvolution(build, call, more_columns)
                                : build(call->op().name,
                                        {Padded(build, left, {0, more_depth}),
                                         Padded(build, right, {0, more_depth, 0, more_columns})});
  if (more_columns == 0) return padded;
  return build("strided_slice", {padded},
               {{"begin", Ints{0}}, {"end", Ints{columns}}, {"axes", Ints{call->rank() - 1}}});
}

}  // namespace

absl::StatusOr<Expr> AlignRows(const Expr& function, OwnsDevice owns) {
  return graph::Rewrite(function, [&](const Expr& original, graph::Exprs operands) -> Built {
    TENON_ASSIGN_OR_RETURN(Expr call, WithOperands(original, std::move(operands)));
    const bool multiplies = call->Calls(Role::kMatrixProduct) || call->Calls(Role::kConvolution);
    return multiplies && owns(call->device) ? Aligned(call) : call;
  });
}

}  // namespace tenon::backends
