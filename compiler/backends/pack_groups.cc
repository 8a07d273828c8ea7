#include "compiler/backends/pack_groups.h"

#include "base/status.h"
#include "compiler/graph/op.h"
#include "compiler/graph/op_call.h"
#include "compiler/loop/fold.h"
#include "compiler/ops/window.h"

namespace tenon::backends {

using graph::Expr;
using graph::Ints;
using graph::Role;
using ops::Built;

bool HasKnownMatrix(const Expr& call) {
  const Expr& right = call->operands[1];
  if (TouchesEmptyTensor(*call) || HasOpenExtent(right->type) ||
      call->operands[0]->shape().back() == kOpenExtent)
    return false;
  return !call->Calls(Role::kConvolution) || call->attributes().Int("groups") == 1 ||
         right->shape()[2] > 1;
}

GroupPacker::GroupPacker(const Expr& call, const MicroKernel& kernel, int64_t offset)
    : call_(call), build_(call->origin), kernel_(kernel), offset_(offset) {}

Built GroupPacker::Padded(const Built& left, const Built& padding) const {
  if (!call_->Calls(Role::kConvolution)) return left;
  const Ints p = ops::PaddingOf(call_->attributes());
  return build_("nn.pad", {left, padding},
                {{"pad_width", Ints{0, 0, p[0], p[2], p[1], p[3], 0, 0}}});
}

Built GroupPacker::Multiply(const Built& padded, const Built& right) const {
  TENON_ASSIGN_OR_RETURN(const Expr plain, right);
  const Shape& shape = plain->shape();
  if (!call_->Calls(Role::kConvolution)) {
    const int64_t depth = shape.end()[-2];
    return build_("grouped.matmul", {padded, Panels(plain, depth)},
                  {{"columns", shape.back()}, {"group", GroupFor(depth)}, {"offset", offset_}});
  }
  const int64_t groups = call_->attributes().Int("groups");
  const int64_t columns = shape.back() / groups;
  graph::Attributes attributes = {{"columns", columns},
                                  {"offset", offset_},
                                  {"strides", call_->attributes().List("strides")},
                                  {"dilation", call_->attributes().List("dilation")},
                                  {"size", Ints{shape[0], shape[1]}},
                                  {"by_pixels", kernel_.packing == Packing::kColumns}};
  const int64_t run = shape[2] * (ops::SumsWholeRows(attributes, groups) ? shape[1] : 1);
  attributes["group"] = GroupFor(run);
  const Built matrices = build_.Transpose(
      build_.Reshape(plain, {shape[0] * shape[1] * shape[2], groups, columns}), {1, 0, 2});
  Built result = build_("grouped.conv2d", {padded, Panels(matrices, run)}, attributes);
  if (groups == 1) return result;
  return build_("reshape", {result}, {{"newshape", Ints{0, 0, 0, shape.back()}}});
}

// Of matrices whose depth is runs of `run` rows.
Built GroupPacker::Panels(const Built& matrices, int64_t run) const {
  TENON_ASSIGN_OR_RETURN(const Expr plain, matrices);
  const int64_t group = GroupFor(run);
  const int64_t columns = plain->shape().back();
  const int64_t steps = loop::CeilDivide(run, group);
  const Built runs = build_("reshape", {plain}, {{"newshape", Ints{-1, run, columns}}});
  const Built padded = build_("nn.pad", {runs, ops::Scalar(plain->dtype(), 0)},
                              {{"pad_width", Ints{0, 0, 0, steps * group - run, 0, 0}}});
  const Built grouped = build_.Transpose(
      build_("reshape", {padded}, {{"newshape", Ints{-1, group, columns}}}), {0, 2, 1});
  Shape shape = plain->shape();
  shape.end()[-2] = shape.end()[-2] / run * steps;
  shape.back() *= group;
  const int64_t width = kernel_.packing == Packing::kColumns ? 1 : kernel_.tile.columns;
  return build_("packed.panels", {build_.Reshape(grouped, shape)}, {{"width", width * group}});
}

int64_t GroupPacker::GroupFor(int64_t run) const {
  return kernel_.packing == Packing::kColumns ? run : kernel_.depth;
}

}  // namespace tenon::backends
