// Each operator becomes  cast(op(cast(x, narrow)), float32),  and the two casts between one and the
// next cancel.
//
// An operator of the model, such as a layer norm, may be several calls. What passes between those
// stays float32, since a square or a score may be far outside the range of its inputs and result.
// Only their products take narrow operands.

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {
namespace {

using graph::Expr;
using graph::Exprs;
using ops::Builder;
using ops::Built;

bool IsFloat32(const Expr& value) { return value->type.is_tensor() && value->dtype() == kFloat32; }

using NodeSet = std::unordered_set<const graph::Node*>;

// The results of arithmetic that only their own operator of the model reads.
NodeSet Intermediates(const Exprs& order, const NodeSet& varying) {
  NodeSet read_outside;
  for (const Expr& user : order) {
    for (const Expr& operand : user->operands) {
      if (!user->Is<graph::OpCall>() || !ops::AreOneOperator(*user, *operand))
        read_outside.insert(operand.get());
    }
  }
  NodeSet intermediates;
  const auto is_intermediate = [&](const Expr& node) { return intermediates.contains(node.get()); };
  for (const Expr& node : order) {
    if (!node->Is<graph::OpCall>() || !IsFloat32(node) || !varying.contains(node.get()) ||
        read_outside.contains(node.get()))
      continue;
    if (node->op().fusion != graph::Fusion::kInjective ||
        std::ranges::any_of(node->operands, is_intermediate))
      intermediates.insert(node.get());
  }
  return intermediates;
}

class Narrower {
 public:
  Narrower(const Expr& function, DType dtype, IsKept is_kept)
      : is_kept_(is_kept),
        varying_(VaryingNodes(PostOrder(function))),
        intermediates_(Intermediates(PostOrder(function), varying_)),
        dtype_(dtype),
        largest_(dtype == kFloat16 ? 0x1.ffcp15 : 0x1.fep127),
        least_(dtype == kFloat16 ? 0x1p-24 : 0x1p-133) {}

  Built operator()(const Expr& original, Exprs operands) {
    if (!original->Is<graph::OpCall>() || !varying_.contains(original.get()) ||
        original->Calls(graph::Role::kConvert) || std::ranges::none_of(operands, IsFloat32) ||
        is_kept_(*original)) {
      return WithOperands(original, std::move(operands));
    }
    const Builder build(original->origin);
    if (StaysWide(original)) {
      TENON_ASSIGN_OR_RETURN(Expr wide, WithOperands(original, std::move(operands)));
      if (!IsFloat32(wide) || intermediates_.contains(original.get())) return wide;
      return Result(build, build.Cast(wide, dtype_), kFloat32);
    }
    std::vector<Built> arguments;
    for (size_t i = 0; i < operands.size(); ++i) {
      arguments.push_back(
          IsFloat32(operands[i])
              ? Narrowed(build, operands[i], varying_.contains(original->operands[i].get()))
              : operands[i]);
    }
    graph::Attributes attributes = original->attributes();
    attributes.erase("out_dtype");
    return Result(build, build(original->op().name, arguments, attributes), original->dtype());
  }

 private:
  bool StaysWide(const Expr& call) const {
    const auto is_intermediate = [&](const Expr& node) {
      return intermediates_.contains(node.get());
    };
    return call->op().fusion < graph::Fusion::kWindow &&
           (is_intermediate(call) || std::ranges::any_of(call->operands, is_intermediate));
  }

  // `narrow` as the program's own dtype.
  Built Result(const Builder& build, const Built& narrow, DType dtype) {
    TENON_ASSIGN_OR_RETURN(Expr wide, build.Cast(narrow, dtype));
    if (IsFloat32(wide)) narrow_of_[wide] = *narrow;
    return wide;
  }

  Built Narrowed(const Builder& build, const Expr& value, bool varies) {
    if (narrow_of_.contains(value)) return narrow_of_.at(value);
    // An epsilon must not become 0.
    if (const std::optional<double> number = value->rank() == 0 ? ScalarOf(value) : std::nullopt) {
      const bool is_ordinary = std::isfinite(*number) && *number != 0;
      return ops::Scalar(
          dtype_, is_ordinary
                      ? std::copysign(std::clamp(std::abs(*number), least_, largest_), *number)
                      : *number);
    }
    if (varies) return build.Cast(value, dtype_);
    const auto number = [](double real) { return ops::Scalar(kFloat32, real); };
    const Built clamped =
        build("minimum", {build("maximum", {value, number(-largest_)}), number(largest_)});
    const Built is_infinite =
        build("equal", {build("abs", {value}), number(std::numeric_limits<double>::infinity())});
    return build.Cast(build("where", {is_infinite, value, clamped}), dtype_);
  }

  const IsKept is_kept_;
  const NodeSet varying_;
  const NodeSet intermediates_;
  const DType dtype_;
  const double largest_;
  const double least_;
  std::unordered_map<Expr, Expr> narrow_of_;  // For each cast back to float32, its operand.
};

}  // namespace

absl::StatusOr<Expr> Narrow(const Expr& function, DType dtype, IsKept is_kept) {
  Narrower narrower(function, dtype, is_kept);
  return graph::Rewrite(function, [&](const Expr& original, Exprs operands) {
    return narrower(original, std::move(operands));
  });
}

}  // namespace tenon::passes
