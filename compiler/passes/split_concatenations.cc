#include <algorithm>
#include <utility>

#include "base/status.h"
#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {
namespace {

using graph::Expr;
using graph::Exprs;

constexpr int64_t kMaxParts = 32;

absl::StatusOr<Expr> Split(const Expr& original, Exprs parts) {
  while (original->Calls(graph::Role::kJoin) && std::ssize(parts) > kMaxParts) {
    Exprs joined;
    for (auto first = parts.begin(); first != parts.end();) {
      const auto last = first + std::min<int64_t>(kMaxParts, parts.end() - first);
      TENON_ASSIGN_OR_RETURN(joined.emplace_back(), WithOperands(original, Exprs(first, last)));
      first = last;
    }
    parts = std::move(joined);
  }
  return WithOperands(original, std::move(parts));
}

}  // namespace

absl::StatusOr<graph::Expr> SplitConcatenations(const graph::Expr& function) {
  return graph::Rewrite(function, Split);
}

}  // namespace tenon::passes
