#include "compiler/graph/walk.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/status.h"

namespace tenon::graph {

Exprs PostOrder(const Expr& root) {
  Exprs order;
  absl::flat_hash_set<const Node*> seen = {root.get()};
  std::vector<std::pair<Expr, size_t>> path = {{root, 0}};  // Each with its next operand.
  while (!path.empty()) {
    auto& [node, next] = path.back();
    if (next == node->operands.size()) {
      order.push_back(std::move(node));
      path.pop_back();
    } else if (const Expr& operand = node->operands[next++]; seen.insert(operand.get()).second) {
      path.emplace_back(operand, 0);
    }
  }
  return order;
}

Users UsersOf(const Exprs& order) {
  Users users;
  for (const Expr& node : order) {
    for (const Expr& operand : node->operands) users[operand].push_back(node);
  }
  return users;
}

Exprs CallsOf(const Primitive& primitive) {
  Exprs calls = PostOrder(primitive.body);
  std::erase_if(calls, [](const Expr& node) { return node->As<OpCall>() == nullptr; });
  return calls;
}

absl::StatusOr<Expr> Rewrite(const Expr& root, Rewriter rewrite) {
  absl::flat_hash_map<const Node*, Expr> rewritten;
  for (const Expr& node : PostOrder(root)) {
    Exprs operands;
    operands.reserve(node->operands.size());
    for (const Expr& operand : node->operands) operands.push_back(rewritten.at(operand.get()));
    TENON_ASSIGN_OR_RETURN(rewritten[node.get()], rewrite(node, std::move(operands)));
  }
  return rewritten.at(root.get());
}

}  // namespace tenon::graph
