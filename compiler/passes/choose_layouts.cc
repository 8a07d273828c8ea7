// Chooses how tensors lie in memory.
//
// A window operator becomes  to_nchw(op_nhwc(to_nhwc(x))),  and each operator after it that can
// work in either order is moved inside the to_nchw. The transposes between two windows then cancel,
// and only those at the ends of a network are left. Those on constants end up in `prepare`.
//
// A sequence [N, C, W] is convolved as an image of one row. In a function that does so, sequences
// are made channels-last in the same way, and keep that row, so that no view parts a convolution
// from its epilogue. Volumes are channels-last too, and a view that only regroups channels or
// places keeps that order.

#include <algorithm>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "base/status.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/shapes.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {
namespace {

using graph::Attributes;
using graph::Expr;
using graph::Exprs;
using graph::Ints;
using graph::Role;
using ops::Builder;
using ops::Built;

// Also where each channels-first axis goes in channels-last order.
Ints ToNchwOrder(int64_t rank = 4) {
  Ints order = ops::AllAxes(rank);
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

Ints ToNhwcOrder(int64_t rank = 4) {
  Ints order = ops::AllAxes(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

bool MayBeChannelsLast(int64_t rank, bool has_sequences) {
  return rank == 4 || rank == 5 || (rank == 3 && has_sequences);
}

// Unlike Builder::Transpose, always a transpose, so that the operators after it can see it.
Built ToNchw(const Builder& build, const Built& image) {
  TENON_RETURN_IF_ERROR(image.status());
  return build("transpose", {image}, {{"axes", ToNchwOrder((*image)->rank())}});
}

// `value` may have fewer axes, as an operand that is broadcast does.
Built ToNhwc(const Builder& build, const Expr& value, int64_t rank = 4) {
  if (value->rank() == 0) return value;
  if (value->rank() == rank) return build.Transpose(value, ToNhwcOrder(rank));
  return build.Transpose(
      build("expand_dims", {value}, {{"axis", 0}, {"num_newaxis", rank - value->rank()}}),
      ToNhwcOrder(rank));
}

// The rank of a tensor that is channels-last inside, or else 0.
int64_t ChannelsLastRank(const Expr& expr, bool has_sequences) {
  if (!expr->Calls(Role::kPermute) || !MayBeChannelsLast(expr->rank(), has_sequences)) return 0;
  return expr->attributes().List("axes") == ToNchwOrder(expr->rank()) ? expr->rank() : 0;
}

bool WorksInEitherOrder(const graph::Node& call) {
  // A vector of indices leaves every axis in its place.
  if (call.op().index_limit && call.operands[1]->rank() != 1) return false;
  return call.op().reorder != nullptr || call.op().fusion == graph::Fusion::kReduce ||
         call.op().fusion == graph::Fusion::kElementwise;
}

bool IsNchwConvolution(const graph::Node& call) {
  return call.Calls(Role::kConvolution) && call.attributes().Text("data_layout") == "NCHW";
}

bool IsNchwPool(const graph::Node& call) {
  return call.Calls(Role::kPool) && call.attributes().Text("layout") == "NCHW";
}

// Whether a view makes an image of one row from a sequence, or a sequence from that.
bool AddsOrDropsRow(const graph::Node& call) {
  if (!call.Calls(Role::kView)) return false;
  graph::Extents sequence = call.extents();
  graph::Extents image = call.operands[0]->extents();
  if (sequence.size() > image.size()) sequence.swap(image);
  return sequence.size() == 3 && image == graph::Extents{sequence[0], sequence[1], 1, sequence[2]};
}

// A channels-last sequence as an image of one row, and back.
Built AsRow(const Builder& build, const Built& sequence) {
  TENON_ASSIGN_OR_RETURN(Expr own, sequence);
  if (own->rank() == 0) return own;
  graph::Extents image = own->extents();
  image.insert(image.begin() + 1, 1);
  if (own->Calls(Role::kView) && own->operands[0]->extents() == image) return own->operands[0];
  return build("expand_dims", {own}, {{"axis", 1}});
}

Built AsSequence(const Builder& build, const Built& image) {
  return build("squeeze", {image}, {{"axis", Ints{1}}});
}

// `call` in channels-last order, if an operand is so already and its operator allows.
Built FollowOperands(const Builder& build, const Expr& call, bool has_sequences) {
  const std::span<const Expr> data =
      DataOperands(*call).first(call->op().index_limit ? 1 : DataOperands(*call).size());
  int64_t rank = 0;
  for (const Expr& operand : data) rank = std::max(rank, ChannelsLastRank(operand, has_sequences));
  if (rank > 0 && has_sequences && AddsOrDropsRow(*call)) {
    const Built inside = data[0]->operands[0];
    return ToNchw(build, rank == 4 ? AsSequence(build, inside) : AsRow(build, inside));
  }
  if (rank == 0 || call->rank() > rank || !WorksInEitherOrder(*call)) return call;
  Attributes attributes = call->attributes();
  const bool keeps_row = rank == 3 && call->op().reorder == nullptr;
  if (call->op().reorder != nullptr) {
    if (call->rank() < rank) return call;
    attributes = call->op().reorder(std::move(attributes), ToNhwcOrder(rank));
  } else if (call->op().fusion == graph::Fusion::kReduce) {
    Ints axes = *ops::ReducedAxes(attributes, rank);
    if (axes.empty()) return call;
    for (int64_t& axis : axes)
      axis = ToNchwOrder(keeps_row ? 4 : rank)[keeps_row && axis == 2 ? 3 : axis];
    attributes = {{"axis", axes}, {"keepdims", true}};
  }
  std::vector<Built> operands(call->operands.begin(), call->operands.end());
  std::ranges::transform(data, operands.begin(), [&](const Expr& operand) {
    const Built last = ToNhwc(build, operand, rank);
    return keeps_row ? AsRow(build, last) : last;
  });
  const Built result = build(call->op().name, operands, attributes);
  return build.WithUnitAxesOf(ToNchw(build, keeps_row ? AsSequence(build, result) : result),
                              call->shape());
}

// A view of a transposed tensor as a channels-last one, if the transpose leaves its images and
// their places in order. Otherwise null.
Built RegroupInside(const Builder& build, const Expr& view) {
  const Expr& transposed = view->operands[0];
  const Ints order = *ops::Permutation(transposed->attributes(), transposed->rank());
  const Shape& shape = view->shape();
  Ints inside;
  Ints channels;
  int64_t before = 1;  // The product of the extents so far.
  int cuts = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    if (transposed->shape()[i] == 1) continue;
    cuts += (before == shape[0]) + (before == shape[0] * shape[1]);
    (cuts == 1 ? channels : inside).push_back(order[i]);
    before *= transposed->shape()[i];
  }
  if (cuts != 2 || channels.empty() || !std::ranges::is_sorted(inside) ||
      std::ranges::min(channels) < inside.back())
    return Expr();
  inside.insert(inside.end(), channels.begin(), channels.end());
  for (size_t i = 0; i < order.size(); ++i) {
    if (transposed->shape()[i] == 1) inside.insert(inside.begin(), order[i]);
  }
  Shape last = shape;
  std::rotate(last.begin() + 1, last.begin() + 2, last.end());
  return ToNchw(build, build.Reshape(build.Transpose(transposed->operands[0], inside), last));
}

// A view that parts the channels of a channels-last tensor into groups, as a transpose of a view.
// Otherwise null.
Built GroupInside(const Builder& build, const Expr& view) {
  const Expr& inside = view->operands[0]->operands[0];
  Shape shape = view->shape();
  if (view->rank() != inside->rank() + 1) return Expr();
  std::rotate(shape.begin() + 1, shape.begin() + 3, shape.end());
  if (!std::equal(shape.begin(), shape.end() - 2, inside->shape().begin())) return Expr();
  Ints order = ops::AllAxes(view->rank());
  std::rotate(order.begin() + 1, order.end() - 2, order.end());
  return build("transpose", {build.Reshape(inside, shape)}, {{"axes", order}});
}

// Null unless the call is a view of a transpose, which it can be moved before.
Built MoveViewInside(const Builder& build, const Expr& call, bool has_sequences) {
  if (!call->Calls(Role::kView) || !call->operands[0]->Calls(Role::kPermute) ||
      TouchesOpenExtent(*call) || (has_sequences && AddsOrDropsRow(*call)))
    return Expr();
  Built moved = Expr();
  if (MayBeChannelsLast(call->rank(), has_sequences)) moved = RegroupInside(build, call);
  if (moved.ok() && *moved == nullptr && ChannelsLastRank(call->operands[0], has_sequences) > 0)
    return GroupInside(build, call);
  return moved;
}

// Whether it picks more elements than there are, as an enlarging resize does.
bool Enlarges(const graph::Node& call) {
  return call.op().index_limit && !TouchesOpenExtent(call) &&
         ElementCount(call.shape()) > ElementCount(call.operands[0]->shape());
}

// The nodes that a convolution or a pool depends on.
std::unordered_set<const graph::Node*> BeforeWindows(const Exprs& order) {
  std::unordered_set<const graph::Node*> before;
  for (const Expr& node : std::views::reverse(order)) {
    if (!IsNchwConvolution(*node) && !IsNchwPool(*node) && !before.contains(node.get())) continue;
    for (const Expr& operand : node->operands) before.insert(operand.get());
  }
  return before;
}

Built LayOut(const Expr& call, bool has_sequences, bool is_before_window) {
  if (TouchesEmptyTensor(*call)) return call;
  const Builder build(call->origin);
  const Exprs& operands = call->operands;
  // The model's own way back to channels-last order must not pass for a way out of it.
  if (call->Calls(Role::kPermute) && operands[0]->Calls(Role::kPermute))
    return build.Transpose(operands[0], call->attributes().List("axes"));
  // The last transpose is best done on the smaller tensor.
  if (!is_before_window && Enlarges(*call)) return call;
  if (is_before_window) {
    TENON_ASSIGN_OR_RETURN(Expr moved, MoveViewInside(build, call, has_sequences));
    if (moved != nullptr) return moved;
  }
  // A matmul would not check `units` against an open extent.
  if (call->Calls(Role::kTransposedProduct) &&
      (call->shape().back() != kOpenExtent || call->attributes().Int("units") == 0)) {
    return build("matmul", {operands[0], build.Transpose(operands[1], {1, 0})});
  }
  if (!call->Calls(Role::kConvolution) && !IsNchwPool(*call))
    return FollowOperands(build, call, has_sequences);

  Attributes attributes = call->attributes();
  attributes.erase("out_layout");
  if (IsNchwPool(*call)) {
    attributes["layout"] = "NHWC";
    return ToNchw(build, build(call->op().name, {ToNhwc(build, operands[0])}, attributes));
  }
  if (!IsNchwConvolution(*call))
    return build(call->op().name, {operands[0], operands[1]}, attributes);
  attributes["data_layout"] = "NHWC";
  attributes["kernel_layout"] = "HWIO";
  return ToNchw(
      build,
      build(call->op().name,
            {ToNhwc(build, operands[0]), build.Transpose(operands[1], {2, 3, 1, 0})}, attributes));
}

}  // namespace

bool BecomesChannelsLast(const graph::Node& call, bool has_channels_last_operand) {
  if (!call.type.is_tensor() || call.rank() != 4) return false;
  return IsNchwConvolution(call) || IsNchwPool(call) ||
         (has_channels_last_operand && WorksInEitherOrder(call));
}

absl::StatusOr<graph::Expr> ChooseLayouts(const graph::Expr& function) {
  const Exprs order = PostOrder(function);
  const auto before_windows = BeforeWindows(order);
  const bool has_sequences = std::ranges::any_of(order, [](const Expr& node) {
    return IsNchwConvolution(*node) && AddsOrDropsRow(*node->operands[0]);
  });
  return graph::Rewrite(function, [&](const Expr& original, Exprs operands) -> Built {
    TENON_ASSIGN_OR_RETURN(Expr expr, WithOperands(original, std::move(operands)));
    if (!expr->Is<graph::OpCall>()) return expr;
    return LayOut(expr, has_sequences, before_windows.contains(original.get()));
  });
}

}  // namespace tenon::passes
