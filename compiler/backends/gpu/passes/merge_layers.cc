#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "compiler/backends/gpu/passes/passes.h"
#include "compiler/backends/merge_products.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Exprs;

// Each slice then starts at a multiple of 16 bytes.
constexpr int64_t kColumnUnit = 8;
// A kernel that joins more weights would be slow to compile.
constexpr size_t kMaxMerged = 16;

bool OnlyMoves(const Expr& user) {
  return user->Is<graph::OpCall>() && user->op().fusion == graph::Fusion::kInjective;
}

}  // namespace

absl::StatusOr<Expr> MergeLayers(const Expr& function, OwnsDevice owns) {
  const Exprs order = PostOrder(function);
  // Merged layers must always run together, and so be in no branch or inner function.
  if (std::ranges::any_of(order, [&](const Expr& node) {
        return node->Is<graph::If>() || node->Is<graph::Match>() ||
               (node->Is<graph::Function>() && node != function);
      }))
    return function;
  const auto varying = VaryingNodes(order);
  const auto is_constant = [&](const Expr& node) { return !varying.contains(node.get()); };
  const graph::Users users = UsersOf(order);
  std::vector<Projections> families;
  std::map<std::pair<Expr, bool>, size_t> family_of;  // By input, and whether they have biases.
  for (const Expr& node : order) {
    if (!node->Calls(graph::Role::kMatrixProduct) || node->op().fusion != graph::Fusion::kWindow ||
        !node->dtype().is_float() || is_constant(node) || TouchesEmptyTensor(*node) ||
        !is_constant(node->operands[1]) || node->operands[1]->rank() != 2 ||
        node->shape().back() % kColumnUnit != 0 || !owns(node->device))
      continue;
    const Projection layer = Projection::Of(node, users, is_constant);
    if (!std::ranges::all_of(users.at(layer.result), OnlyMoves)) continue;
    const auto [found, is_new] =
        family_of.try_emplace({node->operands[0], layer.bias != nullptr}, families.size());
    Projections& family = is_new ? families.emplace_back() : families[found->second];
    if (family.size() < kMaxMerged) family.push_back(layer);
  }
  return MergeProducts(function, families);
}

}  // namespace tenon::backends
