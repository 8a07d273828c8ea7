#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/status.h"
#include "compiler/backends/cpu/passes/passes.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Exprs;
using graph::Fusion;
using graph::Node;
using ops::Built;

constexpr size_t kLongestEpilogue = 32;

bool IsElementwise(const Node& node) {
  return node.Is<graph::OpCall>() && node.op().fusion == Fusion::kElementwise &&
         !TouchesOpenExtent(node);
}

// The shape in which an operand that is broadcast to `viewed` meets the same elements of `own`.
std::optional<Shape> ShapeBeforeView(const Shape& operand, const Shape& viewed, const Shape& own) {
  const auto first = std::ranges::find_if(operand, [](int64_t extent) { return extent != 1; });
  if (!std::equal(first, operand.end(), viewed.end() - (operand.end() - first)))
    return std::nullopt;
  Shape shape;
  while (ElementCount(shape) < ElementCount(operand))
    shape.insert(shape.begin(), own[own.size() - 1 - shape.size()]);
  return ElementCount(shape) == ElementCount(operand) ? std::optional(shape) : std::nullopt;
}

class Lifter {
 public:
  Lifter(const Exprs& order, OwnsDevice owns) {
    for (size_t i = 0; i < order.size(); ++i) {
      for (const Expr& operand : order[i]->operands)
        users_[operand.get()].emplace(i, order[i].get());
    }
    std::unordered_set<const Node*> epilogues;  // Anchors too.
    const auto is_epilogue = [&](const Expr& node) {
      return epilogues.contains(node.get()) && users_[node.get()].size() == 1;
    };
    for (const Expr& node : order) {
      if (!node->Is<graph::OpCall>() || TouchesOpenExtent(*node) || TouchesEmptyTensor(*node))
        continue;
      const Fusion fusion = node->op().fusion;
      if (fusion == Fusion::kWindow || fusion == Fusion::kPacked ||
          (fusion == Fusion::kElementwise && std::ranges::any_of(node->operands, is_epilogue)))
        epilogues.insert(node.get());
      if (node->Calls(graph::Role::kView) && owns(node->device) && is_epilogue(node->operands[0]))
        LiftOver(*node);
    }
  }

  Built operator()(const Expr& original, Exprs operands) const {
    const auto lifted = shapes_.find(original.get());
    if (lifted == shapes_.end()) return WithOperands(original, std::move(operands));
    const ops::Builder build(original->origin);
    for (Expr& operand : operands) {
      const Shape shape =
          operand->shape() == original->shape()
              ? lifted->second
              : *ShapeBeforeView(operand->shape(), original->shape(), lifted->second);
      TENON_ASSIGN_OR_RETURN(operand, build.Reshape(operand, shape));
    }
    return build.Reshape(WithOperands(original, std::move(operands)), original->shape());
  }

 private:
  // Takes the element-wise calls after a view, up to the last through which all its uses lead.
  void LiftOver(const Node& view) {
    const Shape& own = view.operands[0]->shape();
    const auto fits = [&](const Expr& operand) {
      return ShapeBeforeView(operand->shape(), view.shape(), own).has_value();
    };
    std::multimap<size_t, const Node*> waiting = users_[&view];
    std::vector<const Node*> taken;
    while (!waiting.empty() && taken.size() < kLongestEpilogue) {
      const auto [position, call] = *waiting.begin();
      if (!IsElementwise(*call) || call->shape() != view.shape() || shapes_.contains(call) ||
          !std::ranges::all_of(call->operands, fits))
        return;
      taken.push_back(call);
      waiting.erase(position);
      if (waiting.empty()) {
        for (const Node* each : taken) shapes_.emplace(each, own);
      }
      waiting.insert(users_[call].begin(), users_[call].end());
    }
  }

  // Each use, by the user's position in the order of computing.
  std::unordered_map<const Node*, std::multimap<size_t, const Node*>> users_;
  std::unordered_map<const Node*, Shape> shapes_;  // In which the lifted calls work.
};

}  // namespace

absl::StatusOr<graph::Expr> LiftEpilogues(const graph::Expr& function, OwnsDevice owns) {
  const Lifter lifter(PostOrder(function), owns);
  return graph::Rewrite(function, lifter);
}

}  // namespace tenon::backends
