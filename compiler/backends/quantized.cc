#include "compiler/backends/quantized.h"

#include <algorithm>
#include <ranges>

#include "base/status.h"
#include "compiler/graph/op.h"
#include "compiler/graph/op_call.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/moves.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Exprs;
using graph::Role;
using ops::Builder;
using ops::Built;

// Exporters put only a few calls between the bytes and their product.
constexpr size_t kMostCalls = 12;

bool IsWithinRangeOf(DType dtype, const Expr& moved) {
  const Expr integers = ops::Moves(moved).source;
  if (integers->Calls(Role::kConvert)) return integers->operands[0]->dtype() == dtype;
  const auto* literal = integers->As<graph::Literal>();
  const int64_t lowest = dtype.is_signed() ? -128 : 0;
  return literal != nullptr && std::ranges::all_of(literal->value.ToInts(), [&](int64_t value) {
           return value >= lowest && value < lowest + 256;
         });
}

// The second operand of `call` as a zero point or a scale of its first.
Built ParameterOf(const Expr& call) {
  const Expr& parameter = call->operands[1];
  if (HasOpenExtent(parameter->type) || call->extents() != call->operands[0]->extents())
    return Unsupported("it stretches the bytes");
  Shape shape = parameter->shape();
  shape.insert(shape.begin(), call->rank() - parameter->rank(), 1);
  return Builder(call->origin).Reshape(parameter, ElementCount(shape) == 1 ? Shape{} : shape);
}

// A zero point or a scale, for the result of a view or a transpose.
Built Moved(const Expr& parameter, const Expr& call) {
  if (parameter == nullptr || parameter->rank() == 0) return parameter;
  if (call->Calls(Role::kPermute))
    return Builder(call->origin).Transpose(parameter, call->attributes().List("axes"));
  // Each axis that it varies along must come through whole, behind as many elements as before.
  const Shape& before = call->operands[0]->shape();
  const Shape& after = call->shape();
  if (HasOpenExtent(call->type) || HasOpenExtent(call->operands[0]->type))
    return Unsupported("its axes are open");
  Shape shape(after.size(), 1);
  const auto count = [](const Shape& all, size_t axes) {
    return ElementCount(Shape(all.begin(), all.begin() + static_cast<int64_t>(axes)));
  };
  for (size_t from = 0, to = 0; from < before.size(); ++from) {
    if (parameter->shape()[from] == 1) continue;
    while (to < after.size() &&
           (after[to] != before[from] || count(after, to) != count(before, from)))
      ++to;
    if (to == after.size()) return Unsupported("the view cuts or merges one of its axes");
    shape[to] = before[from];
  }
  return Builder(call->origin).Reshape(parameter, shape);
}

// What `call` makes of its first operand, which is `x`.
absl::StatusOr<Quantized> Through(const Expr& call, Quantized x) {
  const Builder build(call->origin);
  if (ops::IsViewOrTranspose(call)) {
    Exprs operands = call->operands;
    operands[0] = x.bytes;
    TENON_ASSIGN_OR_RETURN(x.bytes, call->Calls(Role::kPermute)
                                        ? build.Transpose(x.bytes, call->attributes().List("axes"))
                                        : WithOperands(call, operands));
    TENON_ASSIGN_OR_RETURN(x.zero, Moved(x.zero, call));
    TENON_ASSIGN_OR_RETURN(x.scale, Moved(x.scale, call));
  } else if (call->Calls(Role::kConvert)) {
    if (call->dtype() != kFloat32) return Unsupported("it may drop a fraction");
  } else if (call->Calls(Role::kScale)) {
    if (call->dtype() != kFloat32) return Unsupported("an integer has no scale");
    TENON_ASSIGN_OR_RETURN(const Expr scale, ParameterOf(call));
    TENON_ASSIGN_OR_RETURN(x.scale, x.scale ? build("multiply", {x.scale, scale}) : scale);
  } else {
    if (call->dtype() != kInt32 || !IsZero(x.zero) ||
        !IsWithinRangeOf(x.bytes->dtype(), call->operands[1]))
      return Unsupported("it subtracts something else than a zero point");
    TENON_ASSIGN_OR_RETURN(x.zero, ParameterOf(call));
  }
  return x;
}

}  // namespace

std::optional<Quantized> Quantized::Of(const Expr& tensor) {
  Exprs calls;
  Expr source = tensor;
  while (calls.size() < kMostCalls && (source->dtype() == kInt32 || source->dtype() == kFloat32) &&
         (ops::IsViewOrTranspose(source) || source->Calls(Role::kConvert) ||
          source->Calls(Role::kScale) || source->Calls("subtract"))) {
    source = calls.emplace_back(source)->operands[0];
  }
  if (calls.empty() || (source->dtype() != kInt8 && source->dtype() != kUInt8)) return std::nullopt;
  calls.pop_back();  // The cast of the bytes.
  absl::StatusOr<Quantized> result = Quantized{source, ops::Scalar(kInt32, 0)};
  for (const Expr& call : std::views::reverse(calls)) {
    result = Through(call, *result);
    if (!result.ok()) return std::nullopt;
  }
  return *result;
}

bool Quantized::VariesAlong(int64_t axis) const {
  return std::ranges::any_of(Exprs{zero, scale}, [&](const Expr& parameter) {
    return parameter != nullptr && parameter->rank() > 0 && parameter->shape()[axis] != 1;
  });
}

Expr Quantized::ScaleOrOne() const { return scale ? scale : ops::Scalar(kFloat32, 1); }

bool IsZero(const Expr& tensor) {
  const auto* literal = tensor->As<graph::Literal>();
  return literal != nullptr &&
         literal->value.bytes().find_first_not_of('\0') == std::string_view::npos;
}

}  // namespace tenon::backends
