#include "compiler/backends/attention.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using graph::Role;
using loop::BinaryOp;
using loop::Expr;
using loop::ExprKind;
using loop::Exprs;

// `expr` in terms of the kernel's parameters and of `kept`.
Expr Over(const Expr& expr, const te::Tensor& kept) {
  return te::InlineIf(
      expr, [&](const te::Tensor& read) { return !read.is_placeholder() && read != kept; });
}

// The element of `tensor` that `expr` reads. Null unless there is just one.
Expr OnlyRead(const Expr& expr, const te::Tensor& tensor) {
  Expr found;
  bool is_alone = true;
  ForEach(expr, [&](const Expr& node) {
    if (node->buffer != tensor.buffer()) return;
    is_alone &= !found || Equal(found, node);
    found = node;
  });
  return is_alone ? found : Expr();
}

Expr WithoutCasts(Expr expr) {
  while (expr->kind == ExprKind::kCast && expr->dtype.is_float()) expr = Expr(expr->operands[0]);
  return expr;
}

// Moves the positive constants that multiply or divide `expr` into `scale`.
Expr TakeScale(Expr expr, double& scale) {
  while (IsBinary(expr, BinaryOp::kMul) || IsBinary(expr, BinaryOp::kDiv)) {
    const bool divides = IsBinary(expr, BinaryOp::kDiv);
    const size_t side = !divides && expr->operands[0]->kind == ExprKind::kFloat ? 0 : 1;
    const Expr& factor = expr->operands[side];
    const double next = divides ? scale / factor->real : scale * factor->real;
    if (factor->kind != ExprKind::kFloat || !(next > 0x1p-60 && next < 0x1p60)) break;
    scale = next;
    expr = Expr(expr->operands[1 - side]);
  }
  return expr;
}

// Whether `weight` is  isnan(softmax) ? 0 : softmax.
bool ZeroesNan(const Expr& weight, const Expr& softmax) {
  if (weight->kind != ExprKind::kSelect) return false;
  const Expr test = Desugar(weight->operands[0]);
  const auto is_softmax = [&](const Expr& each) { return Equal(WithoutCasts(each), softmax); };
  return IsBinary(test, BinaryOp::kNe) && std::ranges::all_of(test->operands, is_softmax) &&
         Equal(weight->operands[1], Like(weight, 0)) && is_softmax(weight->operands[2]);
}

// Null unless `factor` is an element of a parameter.
Expr FlatLoad(const Expr& factor, const Attention& attention) {
  const Expr load = factor->kind == ExprKind::kCast ? factor->operands[0] : factor;
  if (load->kind != ExprKind::kLoad || load->dtype != attention.dtype ||
      !te::Tensor::Of(load->buffer).is_placeholder() ||
      std::ranges::any_of(load->operands, loop::Loads))
    return {};
  return Load(load->buffer,
              {attention.ranges.Simplify(FlatIndex(load->operands, load->buffer->shape))});
}

void FindAxes(const te::Tensor& scores, const te::Tensor& result, Attention& attention) {
  const Exprs& axes = result.axes();
  const Exprs& shape = result->shape;
  attention.batches = {{axes.begin(), axes.end() - 2}, {shape.begin(), shape.end() - 2}};
  attention.rows = {{axes.end()[-2]}, {shape.end()[-2]}};
  attention.columns = {{axes.back()}, {shape.back()}};
  attention.keys = {result.reduction()->axes, result.reduction()->extents};
  attention.depth = {scores.reduction()->axes, scores.reduction()->extents};
  for (const AxisGroup& group :
       {attention.batches, attention.rows, attention.keys, attention.depth, attention.columns}) {
    for (size_t i = 0; i < group.variables.size(); ++i) {
      attention.ranges.Assume(
          group.variables[i],
          loop::Interval{0, AsInt(group.extents[i]).value_or(loop::kMaxExtent) - 1});
    }
  }
}

bool FindOutput(const te::Tensor& result, const te::Tensor& output, Attention& attention) {
  attention.output = output.buffer();
  attention.output_index = result.axes();
  if (output == result) return true;
  const Expr read = WithoutCasts(Over(output.body(), result));
  if (read->buffer != result.buffer() || output.rank() != result.rank()) return false;
  for (int64_t axis = 0; axis < output.rank(); ++axis) {
    const auto source = std::ranges::find_if(
        read->operands, [&](const Expr& index) { return index.Is(output.axes()[axis]); });
    if (source == read->operands.end()) return false;
    attention.output_index[axis] = result.axes()[source - read->operands.begin()];
  }
  return true;
}

}  // namespace

std::optional<Attention> Attention::Of(const Kernel& kernel) {
  std::vector<Kernel::Step> steps;
  std::ranges::copy_if(kernel.steps(), std::back_inserter(steps), [](const Kernel::Step& step) {
    return step.call->op().fusion > graph::Fusion::kInjective;
  });
  const auto is_product = [](const Kernel::Step& step) {
    return step.call->Calls(Role::kMatrixProduct) &&
           step.call->op().fusion == graph::Fusion::kWindow;
  };
  if (steps.size() != 3 || !is_product(steps[0]) || !is_product(steps[2])) return std::nullopt;
  const te::Tensor& scores = steps[0].result;
  const Kernel::Step& softmax = steps[1];
  const te::Tensor& result = steps[2].result;
  const bool is_safe = softmax.call->Calls(Role::kSafeSoftmax);
  if ((!is_safe && !softmax.call->Calls(Role::kSoftmax)) || result->dtype != kFloat32 ||
      (softmax.call->attributes().Int("axis") + 1) % softmax.call->rank() != 0)
    return std::nullopt;

  Attention attention{.dtype = steps[2].call->dtype()};
  FindAxes(scores, result, attention);
  if (!loop::IsStatic({attention.depth.count(), attention.columns.count()}) ||
      !FindOutput(result, kernel.output(), attention))
    return std::nullopt;

  const Expr weight = WithoutCasts(Over(result.body()->operands[0], softmax.result));
  const Expr share = OnlyRead(weight, softmax.result);
  if (!share || (!Equal(weight, share) && !ZeroesNan(weight, share))) return std::nullopt;
  if (is_safe) attention.masked = Masked::kZeroIfMasked;
  if (!Equal(weight, share)) attention.masked = Masked::kZeroIfNan;

  const Expr score = Over(softmax.arguments[0](share->operands), scores);
  const Expr sum = OnlyRead(score, scores);
  if (!sum || score->dtype != kFloat32) return std::nullopt;
  const Expr term = Substitute(Over(scores.body(), scores), scores.axes(), sum->operands);
  double early = 1;  // Exporters scale the queries and the keys, each by a root.
  attention.query = FlatLoad(TakeScale(term->operands[0], early), attention);
  attention.key = FlatLoad(TakeScale(term->operands[1], early), attention);
  attention.value = FlatLoad(Over(result.body()->operands[1], scores), attention);
  if (!attention.query || !attention.key || !attention.value) return std::nullopt;
  const Expr product =
      early == 1 ? attention.product : attention.product * loop::Constant(kFloat32, early);
  attention.score = TakeScale(
      Rewrite(score,
              [&](const Expr& node) { return node->buffer == scores.buffer() ? product : node; }),
      attention.scale);
  return attention;
}

Expr Attention::IsVoid(const Expr& total) const {
  if (masked == Masked::kNan) return Eq(keys.count(), 0);
  return masked == Masked::kZeroIfNan ? Not(Lt(Like(total, 0), total)) : Eq(total, Like(total, 0));
}

loop::Stmt Attention::Finish(const Expr& batch, const Expr& row, const Expr& column,
                             const Expr& value) const {
  Exprs index = output_index;
  for (Expr& axis : index) axis = columns.At(rows.At(batches.At(axis, batch), row), column);
  return Store(output, index, Cast(output->dtype, value));
}

}  // namespace tenon::backends
