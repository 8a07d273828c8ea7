#include "compiler/loop/walk.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/loop/block.h"

namespace tenon::loop {
namespace {

Expr RewriteOnce(const Expr& expr, absl::FunctionRef<Expr(const Expr&)> rewrite,
                 absl::flat_hash_map<const ExprNode*, Expr>& done) {
  if (const auto found = done.find(expr.get()); found != done.end()) return found->second;
  Exprs operands;
  operands.reserve(expr->operands.size());
  for (const Expr& operand : expr->operands) {
    operands.push_back(RewriteOnce(operand, rewrite, done));
  }
  const Expr rebuilt = WithOperands(expr, std::move(operands));
  // Folding may have reduced the node to one of its operands, which is rewritten already.
  const bool reduced = rebuilt->kind != ExprKind::kInt && rebuilt->kind != ExprKind::kFloat &&
                       std::ranges::any_of(expr->operands, [&](const Expr& operand) {
                         return done.at(operand.get()).Is(rebuilt);
                       });
  Expr result = reduced ? rebuilt : rewrite(rebuilt);
  done.emplace(expr.get(), result);
  return result;
}

// Whether `stops` holds for a node. Each that has operands is seen once, after those.
bool Search(const Expr& expr, absl::FunctionRef<bool(const Expr&)> stops,
            absl::flat_hash_set<const ExprNode*>& seen) {
  if (!expr->operands.empty() && !seen.insert(expr.get()).second) return false;
  for (const Expr& operand : expr->operands) {
    if (Search(operand, stops, seen)) return true;
  }
  return stops(expr);
}

// `block` with its head's expressions rewritten.
Stmt RewriteHead(const Stmt& block, absl::FunctionRef<Expr(const Expr&)> rewrite) {
  BlockHead head = *block->head;
  bool changed = false;
  for (Expr* expr : head.exprs()) {
    const Expr original = std::exchange(*expr, Rewrite(*expr, rewrite));
    changed = changed || !expr->Is(original);
  }
  if (!changed) return block;
  return WithHead(block, std::move(head));
}

}  // namespace

void ForEach(const Expr& expr, absl::FunctionRef<void(const Expr&)> visit) {
  absl::flat_hash_set<const ExprNode*> seen;
  const auto each = [&](const Expr& node) {
    if (!node->operands.empty() || seen.insert(node.get()).second) visit(node);
    return false;
  };
  Search(expr, each, seen);
}

void ForEachStmt(const Stmt& statement, absl::FunctionRef<void(const Stmt&)> visit) {
  for (const Stmt& child : statement->children) ForEachStmt(child, visit);
  visit(statement);
}

void ForEachExpr(const Stmt& statement, absl::FunctionRef<void(const Expr&)> visit) {
  ForEachStmt(statement, [&](const Stmt& node) {
    for (const Expr& operand : node->operands) ForEach(operand, visit);
    if (node->head == nullptr) return;
    BlockHead head = *node->head;
    for (const Expr* expr : head.exprs()) ForEach(*expr, visit);
  });
}

bool Any(const Expr& expr, absl::FunctionRef<bool(const Expr&)> predicate) {
  absl::flat_hash_set<const ExprNode*> seen;
  return Search(expr, predicate, seen);
}

bool Uses(const Expr& expr, const Expr& variable) {
  return Any(expr, [&](const Expr& node) { return node.Is(variable); });
}

bool UsesAny(const Expr& expr, const Exprs& variables) {
  return Any(expr, [&](const Expr& node) {
    return std::ranges::any_of(variables, [&](const Expr& variable) { return node.Is(variable); });
  });
}

bool Loads(const Expr& expr) {
  return Any(expr, [](const Expr& node) { return node->kind == ExprKind::kLoad; });
}

Expr Rewrite(const Expr& expr, absl::FunctionRef<Expr(const Expr&)> rewrite) {
  absl::flat_hash_map<const ExprNode*, Expr> done;
  return RewriteOnce(expr, rewrite, done);
}

Stmt RewriteStmts(const Stmt& statement, absl::FunctionRef<Stmt(const Stmt&)> rewrite) {
  Stmts children;
  children.reserve(statement->children.size());
  for (const Stmt& child : statement->children) children.push_back(RewriteStmts(child, rewrite));
  return rewrite(WithParts(statement, statement->operands, std::move(children)));
}

Stmt RewriteExprs(const Stmt& statement, absl::FunctionRef<Expr(const Expr&)> rewrite) {
  return RewriteStmts(statement, [&](const Stmt& node) {
    Exprs operands;
    operands.reserve(node->operands.size());
    for (const Expr& operand : node->operands) operands.push_back(Rewrite(operand, rewrite));
    return WithParts(node->head ? RewriteHead(node, rewrite) : node, std::move(operands),
                     node->children);
  });
}

Stmt RewriteChildren(const Stmt& statement, absl::FunctionRef<Stmt(const Stmt&)> rewrite) {
  Stmts children;
  children.reserve(statement->children.size());
  for (const Stmt& child : statement->children)
    children.push_back(IsEmpty(child) ? child : rewrite(child));
  return WithParts(statement, statement->operands, std::move(children));
}

Expr Substitute(const Expr& expr, const Exprs& variables, const Exprs& values) {
  return Rewrite(expr, [&](const Expr& node) {
    for (size_t i = 0; i < variables.size(); ++i) {
      if (node.Is(variables[i])) return values[i];
    }
    return node;
  });
}

Stmt Substitute(const Stmt& statement, const Exprs& variables, const Exprs& values) {
  return RewriteExprs(statement, [&](const Expr& node) {
    return node->kind == ExprKind::kVariable ? Substitute(node, variables, values) : node;
  });
}

Stmt RewriteAccesses(const Stmt& statement, absl::FunctionRef<void(Access&)> rewrite) {
  const auto changes = [&](Access& access) {
    const Access before = access;
    rewrite(access);
    return access.buffer != before.buffer ||
           !std::ranges::equal(access.indices, before.indices, &Expr::Is);
  };
  const Stmt with_loads = RewriteExprs(statement, [&](const Expr& expr) {
    if (expr->kind != ExprKind::kLoad) return expr;
    Access access{expr->buffer, expr->operands};
    return changes(access) ? Load(access.buffer, access.indices) : expr;
  });
  return RewriteStmts(with_loads, [&](const Stmt& node) {
    if (node->kind != StmtKind::kStore && node->kind != StmtKind::kPrefetch) return node;
    Access access{node->buffer, node->indices()};
    if (!changes(access)) return node;
    if (node->kind == StmtKind::kPrefetch) return Prefetch(access.buffer, access.indices);
    return Store(access.buffer, access.indices, node->operands.back());
  });
}

Stmt Redirect(const Stmt& statement, const Buffer& whole, const Buffer& part, const Exprs& start) {
  return RewriteAccesses(statement, [&](Access& access) {
    if (access.buffer != whole) return;
    access.buffer = part;
    for (size_t i = 0; i < start.size(); ++i) access.indices[i] = access.indices[i] - start[i];
  });
}

Stmt ReplaceBuffers(const Stmt& statement, const std::vector<Buffer>& buffers,
                    const std::vector<Buffer>& replacements) {
  absl::flat_hash_map<Buffer, Buffer> table;
  for (size_t i = 0; i < buffers.size(); ++i) table[buffers[i]] = replacements[i];
  const auto replaced = [&](const Buffer& buffer) {
    const auto found = table.find(buffer);
    return found == table.end() ? buffer : found->second;
  };

  const Stmt with_loads = RewriteExprs(statement, [&](const Expr& expr) {
    return table.contains(expr->buffer) ? Load(replaced(expr->buffer), expr->operands) : expr;
  });
  return RewriteStmts(with_loads, [&](const Stmt& node) -> Stmt {
    if (node->head != nullptr) {
      BlockHead head = *node->head;
      for (Region* region : head.regions()) region->buffer = replaced(region->buffer);
      for (Buffer& buffer : head.allocations) buffer = replaced(buffer);
      for (MatchedBuffer& match : head.matches) match.buffer = replaced(match.buffer);
      return WithHead(node, std::move(head));
    }
    if (!table.contains(node->buffer)) return node;
    const auto copy = std::make_shared<StmtNode>(*node);
    copy->buffer = replaced(node->buffer);
    return copy;
  });
}

}  // namespace tenon::loop
