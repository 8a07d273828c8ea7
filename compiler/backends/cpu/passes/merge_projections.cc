#include <algorithm>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/status.h"
#include "compiler/backends/cpu/passes/passes.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Exprs;
using graph::Role;
using ops::Built;

// A product with its bias, if it has one.
struct Projection {
  Expr result;
  Expr weights;
  Expr bias;
};

// Whether it is a model's own float32 weights, and not made from fewer bits, which are kept so.
bool IsStoredAsIs(Expr weights) {
  while (weights->Calls(Role::kView) || weights->Calls(Role::kPermute))
    weights = Expr(weights->operands[0]);
  return weights->Is<graph::Weight>();
}

class Merger {
 public:
  Merger(const Exprs& order, OwnsDevice owns) {
    for (const Expr& node : order) {
      for (const Expr& operand : node->operands) users_[operand].push_back(node);
    }
    for (const Expr& node : order) {
      if (!node->Calls(Role::kMatrixProduct) || node->op().fusion != graph::Fusion::kWindow ||
          !owns(node->device) || node->dtype() != kFloat32 || TouchesOpenExtent(*node) ||
          TouchesEmptyTensor(*node) || node->operands[1]->rank() != 2 ||
          !IsStoredAsIs(node->operands[1]))
        continue;
      const Projection projection = WithBias(node);
      // The transpose then takes in the slice, which thus costs nothing.
      const Expr view = OnlyUser(projection.result);
      const Expr heads = view != nullptr && view->Calls(Role::kView) ? OnlyUser(view) : nullptr;
      if (heads == nullptr || !heads->Calls(Role::kPermute)) continue;
      groups_[node->operands[0]].members.push_back(projection);
      inputs_[projection.result] = node->operands[0];
    }
  }

  Built operator()(const Expr& original, Exprs operands) {
    TENON_ASSIGN_OR_RETURN(Expr own, WithOperands(original, std::move(operands)));
    if (const auto group = groups_.find(original); group != groups_.end())
      group->second.input = own;
    const auto input = inputs_.find(original);
    if (input == inputs_.end() || groups_.at(input->second).members.size() == 1) return own;
    Group& group = groups_.at(input->second);
    const ops::Builder build(original->origin);
    if (group.merged == nullptr) {
      TENON_ASSIGN_OR_RETURN(group.merged, Merge(group));
    }
    int64_t first = 0;
    for (auto member = group.members.begin(); member->result != original; ++member)
      first += member->result->shape().back();
    return build("strided_slice", {group.merged},
                 {{"begin", graph::Ints{first}},
                  {"end", graph::Ints{first + original->shape().back()}},
                  {"axes", graph::Ints{original->rank() - 1}}});
  }

 private:
  struct Group {
    std::vector<Projection> members;
    Expr input;  // As it has been rewritten.
    Expr merged;
  };

  Expr OnlyUser(const Expr& node) {
    const Exprs& users = users_[node];
    return users.size() == 1 ? users[0] : nullptr;
  }

  Projection WithBias(const Expr& product) {
    const Expr sum = OnlyUser(product);
    if (sum != nullptr && sum->Calls(Role::kShift)) {
      const Expr& bias = sum->operands[sum->operands[0] == product ? 1 : 0];
      if (bias->Is<graph::Weight>() && bias->shape() == Shape{product->shape().back()})
        return {sum, product->operands[1], bias};
    }
    return {product, product->operands[1]};
  }

  static Built Merge(const Group& group) {
    std::vector<Built> weights;
    std::vector<Built> biases;
    for (const Projection& member : group.members) {
      weights.emplace_back(member.weights);
      // Adding -0 changes no bit.
      biases.push_back(member.bias != nullptr
                           ? member.bias
                           : ops::Builder(member.result->origin)(
                                 "broadcast_to", {ops::Scalar(kFloat32, -0.0)},
                                 {{"shape", graph::Ints{member.result->shape().back()}}}));
    }
    const ops::Builder build(group.members[0].result->origin);
    Built sums = build("matmul", {group.input, build("concatenate", weights, {{"axis", 1}})});
    const auto has_bias = [](const Projection& member) { return member.bias != nullptr; };
    if (std::ranges::none_of(group.members, has_bias)) return sums;
    return build("add", {sums, build("concatenate", biases, {{"axis", 0}})});
  }

  std::unordered_map<Expr, Exprs> users_;
  std::unordered_map<Expr, Group> groups_;  // By their input.
  std::unordered_map<Expr, Expr> inputs_;   // Of the members, by their results.
};

}  // namespace

absl::StatusOr<Expr> MergeProjections(const Expr& function, OwnsDevice owns) {
  Merger merger(PostOrder(function), owns);
  return graph::Rewrite(function, [&](const Expr& original, Exprs operands) {
    return merger(original, std::move(operands));
  });
}

}  // namespace tenon::backends
