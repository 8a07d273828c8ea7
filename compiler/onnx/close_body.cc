#include "compiler/onnx/close_body.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "compiler/graph/constants.h"
#include "compiler/graph/scopes.h"
#include "compiler/graph/walk.h"

namespace tenon::onnx_import {
namespace {

using graph::Expr;
using graph::Exprs;
using NodeSet = std::unordered_set<Expr>;

// The nodes that the last of `order` computes whichever branches it takes.
NodeSet Unconditional(const Exprs& order) {
  NodeSet nodes = {order.back()};
  for (const Expr& node : std::views::reverse(order)) {
    if (!nodes.contains(node)) continue;
    const auto ordinary = std::span(node->operands).first(OrdinaryOperandCount(*node));
    nodes.insert(ordinary.begin(), ordinary.end());
  }
  return nodes;
}

}  // namespace

ops::Built CloseBody(const Expr& body, const OpenExtents& extents, int64_t time, Exprs& parameters,
                     Exprs& arguments) {
  const Exprs order = PostOrder(body);
  NodeSet changing(parameters.begin(), parameters.end());
  for (const Expr& node : order) {
    // An inner loop may draw random numbers too.
    const bool may_draw = node->Calls(graph::Builtin::kDrawKey) || node->Is<graph::Call>();
    const auto changes = [&](const Expr& operand) { return changing.contains(operand); };
    if (!extents.IsOlder(node, time) && (may_draw || std::ranges::any_of(node->operands, changes)))
      changing.insert(node);
  }

  const std::unordered_set<const graph::Node*> varying = VaryingNodes(order);
  const NodeSet unconditional = Unconditional(order);
  NodeSet inside = {body};
  std::unordered_map<Expr, Expr> passed;
  for (const Expr& node : std::views::reverse(order)) {
    if (!inside.contains(node)) continue;
    for (const Expr& operand : node->operands) {
      if (!varying.contains(operand.get()) || passed.contains(operand)) continue;
      if (changing.contains(operand) || operand->Is<graph::Global>() ||
          (!extents.IsOlder(operand, time) && !unconditional.contains(operand))) {
        inside.insert(operand);
        continue;
      }
      arguments.push_back(operand);
      passed[operand] = parameters.emplace_back(
          MakeNode(graph::Variable{absl::StrCat("fixed", passed.size())}, {}, operand->type));
    }
  }
  return graph::Rewrite(body, [&](const Expr& node, Exprs operands) -> ops::Built {
    if (passed.contains(node)) return passed.at(node);
    return inside.contains(node) ? WithOperands(node, std::move(operands)) : node;
  });
}

}  // namespace tenon::onnx_import
