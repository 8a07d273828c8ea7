#include "compiler/onnx/small_tensors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "compiler/graph/op_call.h"
#include "compiler/graph/own_loops.h"
#include "compiler/loop/walk.h"
#include "compiler/tensor/evaluate.h"

namespace tenon::onnx_import {
namespace {

using graph::Extent;
using loop::BinaryOp;
using loop::ExprKind;
using loop::Intrinsic;

constexpr int64_t kMaxElements = 2 * kMaxRank;
// Of a formula of floats, which is kept in case it is rounded to an extent.
constexpr int kMaxFloatOperations = 24;
// With no greater numbers than these, float32 is exact on the sizes of real tensors.
constexpr int64_t kFinestFraction = 32;
constexpr int64_t kMaxFactor = 1 << 16;

// A float that is worked out from extents, as exporters spell a scaled size.
struct Ratio {
  Extent Truncated() const { return Max(top, 0) / bottom - Max(0 - top, 0) / bottom; }

  Extent top;
  int64_t bottom = 1;
  bool is_exact = true;  // If not, it is only rounded to the same integer as the float is.
};

using IntegerOf = absl::FunctionRef<std::optional<Extent>(const loop::Expr&)>;

std::optional<Ratio> RatioOfConstant(double value) {
  for (int64_t bottom = 1; bottom <= kFinestFraction; bottom *= 2) {
    const double top = value * static_cast<double>(bottom);
    if (std::abs(top) <= kMaxFactor && top == std::floor(top))
      return Ratio{static_cast<int64_t>(top), bottom};
  }
  return std::nullopt;
}

std::optional<Ratio> Combine(BinaryOp op, const Ratio& a, const Ratio& b) {
  if (!a.is_exact || !b.is_exact || a.bottom * b.bottom > kMaxFactor) return std::nullopt;
  const Extent x = a.top * b.bottom;
  const Extent y = b.top * a.bottom;
  const int64_t bottom = a.bottom * b.bottom;
  if (op == BinaryOp::kAdd) return Ratio{x + y, bottom};
  if (op == BinaryOp::kSub) return Ratio{x - y, bottom};
  if (op == BinaryOp::kMul) return Ratio{a.top * b.top, bottom};
  if (op == BinaryOp::kMin) return Ratio{Min(x, y), bottom};
  if (op == BinaryOp::kMax) return Ratio{Max(x, y), bottom};
  const std::optional<int64_t> divisor = y.constant();
  if (op != BinaryOp::kDiv || divisor < 1 || divisor > kMaxFactor) return std::nullopt;
  return Ratio{x, *divisor, std::has_single_bit(static_cast<uint64_t>(*divisor))};
}

std::optional<Ratio> RatioOf(const loop::Expr& expr, IntegerOf integer_of) {
  if (!expr->dtype.is_float()) {
    const std::optional<Extent> whole = integer_of(expr);
    return whole ? std::optional(Ratio{*whole}) : std::nullopt;
  }
  if (expr->dtype.is_half()) return std::nullopt;
  if (expr->kind == ExprKind::kFloat) return RatioOfConstant(expr->real);
  std::vector<Ratio> x;
  for (const loop::Expr& operand : expr->operands) {
    const std::optional<Ratio> ratio = RatioOf(operand, integer_of);
    if (!ratio) return std::nullopt;
    x.push_back(*ratio);
  }
  if (expr->kind == ExprKind::kCast) return x[0];
  if (expr->kind == ExprKind::kBinary) return Combine(expr->op, x[0], x[1]);
  if (IsCall(expr, Intrinsic::kFloor)) return Ratio{x[0].top / x[0].bottom};
  if (IsCall(expr, Intrinsic::kCeil)) return Ratio{CeilDivide(x[0].top, x[0].bottom)};
  return std::nullopt;
}

bool IsComputable(const graph::Node& node) {
  return node.Is<graph::OpCall>() && !node.op().expand &&
         (node.op().fusion < graph::Fusion::kWindow || node.op().loops) &&
         std::ranges::all_of(node.operands,
                             [](const graph::Expr& each) { return SmallTensors::IsSmall(*each); });
}

loop::Exprs ElementsOfConstant(const Tensor& value) {
  loop::Exprs elements(value.element_count());
  for (int64_t i = 0; i < std::ssize(elements); ++i) elements[i] = te::ElementOf(value, i);
  return elements;
}

}  // namespace

bool SmallTensors::IsSmall(const graph::Node& tensor) {
  return tensor.type.is_tensor() && !HasOpenExtent(tensor.type) &&
         tensor.type.tensor.element_count() <= kMaxElements;
}

void SmallTensors::Define(const graph::Expr& scalar, const Extent& value) {
  elements_[scalar] = {variables_.ExprOf(value)};
}

const loop::Exprs& SmallTensors::ElementsOf(const graph::Expr& tensor) {
  for (graph::Exprs pending = {tensor}; !pending.empty();) {
    const graph::Expr node = pending.back();
    const size_t count = pending.size();
    if (!elements_.contains(node) && IsComputable(*node)) {
      std::ranges::copy_if(node->operands, std::back_inserter(pending),
                           [&](const graph::Expr& each) { return !elements_.contains(each); });
    }
    if (pending.size() > count) continue;
    pending.pop_back();
    if (elements_.contains(node)) continue;
    loop::Exprs elements = Compute(node).value_or(loop::Exprs(node->type.tensor.element_count()));
    for (loop::Expr& element : elements)
      element = element ? Reduced(element) : loop::Variable("data", node->dtype());
    elements_[node] = std::move(elements);
  }
  return elements_.at(tensor);
}

std::optional<Extent> SmallTensors::ExtentOf(const loop::Expr& element) const {
  return Extent::Of(element, [&](const loop::Expr& leaf) -> std::optional<Extent> {
    if (leaf->kind == ExprKind::kVariable) return variables_.ExtentOf(leaf);
    if (leaf->kind != ExprKind::kCast || !leaf->dtype.is_integer()) return std::nullopt;
    const std::optional<Ratio> ratio =
        RatioOf(leaf->operands[0], [&](const loop::Expr& each) { return ExtentOf(each); });
    return ratio ? std::optional(ratio->Truncated()) : std::nullopt;
  });
}

std::optional<loop::Exprs> SmallTensors::Compute(const graph::Expr& tensor) {
  if (const auto* literal = tensor->As<graph::Literal>()) return ElementsOfConstant(literal->value);
  if (const auto* weight = tensor->As<graph::Weight>()) {
    const absl::StatusOr<MappedFile> file = blobs_.Read(weight->blob);
    if (!file.ok()) return std::nullopt;
    return ElementsOfConstant(Tensor(tensor->type.tensor, std::string(file->bytes())));
  }
  if (!IsComputable(*tensor)) return std::nullopt;
  te::Tensors placeholders;
  std::vector<loop::Exprs> operands;
  for (const graph::Expr& operand : tensor->operands) {
    placeholders.push_back(te::Placeholder("x", operand->dtype(), te::ToExprs(operand->shape())));
    operands.push_back(elements_.at(operand));
  }
  absl::StatusOr<loop::Exprs> elements =
      tensor->op().loops ? RunLoops(tensor, operands)
                         : te::EvaluateSymbolically(
                               ComputeOf(tensor, placeholders, te::ToExprs(tensor->shape()), 0),
                               placeholders, operands);
  return elements.ok() ? std::optional(*std::move(elements)) : std::nullopt;
}

// An element that does not grow with the length of the arithmetic before it.
loop::Expr SmallTensors::Reduced(const loop::Expr& element) {
  if (element->operands.empty()) return element;
  if (const std::optional<Extent> extent = ExtentOf(element))
    return Cast(element->dtype, variables_.ExprOf(*extent));
  int operations = 0;
  ForEach(element, [&](const loop::Expr& node) {
    const bool is_data = node->kind == ExprKind::kVariable && !IsExtentVariable(node);
    operations += is_data ? kMaxFloatOperations + 1 : 1;
  });
  const bool is_kept = element->dtype.is_float() && operations <= kMaxFloatOperations;
  return is_kept ? element : loop::Variable("data", element->dtype);
}

}  // namespace tenon::onnx_import
