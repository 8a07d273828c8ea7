#include <algorithm>
#include <map>
#include <string>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/scopes.h"
#include "compiler/graph/walk.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {
namespace {

using graph::Expr;
using graph::Exprs;
using graph::Role;

bool IsIndexing(const graph::Node& call) {
  const auto is_constant = [](const Expr& operand) { return operand->is_constant(); };
  const DType dtype = call.dtype();
  return dtype.is_bool() || (dtype.is_integer() && dtype.bits >= 32) || call.Calls(Role::kView) ||
         call.op().index_limit || std::ranges::all_of(DataOperands(call), is_constant);
}

// Without `scopes`, only the calls on constants.
absl::StatusOr<Expr> Share(const Expr& function, const graph::Scopes* scopes) {
  const std::unordered_set<const graph::Node*> varying = VaryingNodes(PostOrder(function));
  std::map<std::tuple<std::string, Shape, std::string_view>, Expr> literals;
  // A call that two scopes shared would run before both, where it might fail.
  using Place = std::pair<const graph::Scope*, graph::DeviceIndex>;
  std::map<std::tuple<Place, const graph::Op*, Exprs>, Exprs> calls;
  // What each literal stands for in a key. It stays itself as an operand, as an equal weight does.
  const auto key_of = [&](const Expr& operand) {
    const auto* literal = operand->As<graph::Literal>();
    if (literal == nullptr) return operand;
    const Tensor& value = literal->value;
    return literals.try_emplace({value.dtype().name(), value.shape(), value.bytes()}, operand)
        .first->second;
  };
  return graph::Rewrite(
      function, [&](const Expr& original, Exprs operands) -> absl::StatusOr<Expr> {
        const bool varies = varying.contains(original.get());
        if (!original->Is<graph::OpCall>() ||
            (varies && (scopes == nullptr || !IsIndexing(*original))))
          return WithOperands(original, std::move(operands));
        Exprs keys(operands.size());
        std::ranges::transform(operands, keys.begin(), key_of);
        const Place place = varies ? Place{&scopes->Around(*original), original->device} : Place();
        Exprs& alike = calls[{place, &original->op(), std::move(keys)}];
        for (const Expr& call : alike) {
          if (call->attributes() == original->attributes()) return call;
        }
        TENON_ASSIGN_OR_RETURN(alike.emplace_back(), WithOperands(original, std::move(operands)));
        return alike.back();
      });
}

}  // namespace

absl::StatusOr<Expr> ShareConstants(const Expr& function) { return Share(function, nullptr); }

absl::StatusOr<Expr> ShareConstantsAndIndices(const Expr& function) {
  TENON_ASSIGN_OR_RETURN(const graph::Scopes scopes, graph::Scopes::Of(function));
  return Share(function, &scopes);
}

}  // namespace tenon::passes
