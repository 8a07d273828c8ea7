#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/status.h"
#include "compiler/backends/gpu/passes/passes.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Exprs;
using graph::Ints;
using graph::Role;
using ops::Built;

// Each slice then starts at a multiple of 16 bytes.
constexpr int64_t kColumnUnit = 8;
// A kernel that joins more weights would be slow to compile.
constexpr size_t kMaxMerged = 16;

struct Layer {
  Expr product;
  Expr bias;    // May be null.
  Expr result;  // The product, or its sum with the bias.
};

class Merger {
 public:
  Merger(const Expr& function, OwnsDevice owns) {
    const Exprs order = PostOrder(function);
    // Merged layers must always run together, and so be in no branch or inner function.
    if (std::ranges::any_of(order, [&](const Expr& node) {
          return node->Is<graph::If>() || node->Is<graph::Match>() ||
                 (node->Is<graph::Function>() && node != function);
        }))
      return;
    varying_ = VaryingNodes(order);
    for (const Expr& node : order) {
      for (const Expr& operand : node->operands) users_[operand].push_back(node);
    }
    for (const Expr& node : order) {
      const std::optional<Layer> layer = LayerOf(node);
      if (!layer || !owns(node->device)) continue;
      Family& family = families_[{node->operands[0], layer->bias != nullptr}];
      if (family.layers.size() == kMaxMerged) continue;
      family.layers.push_back(*layer);
      family_of_[layer->result] = &family;
    }
  }

  Built operator()(const Expr& original, Exprs operands) {
    TENON_ASSIGN_OR_RETURN(Expr call, WithOperands(original, std::move(operands)));
    if (original->Calls(Role::kMatrixProduct)) inputs_[original] = call->operands[0];
    const auto found = family_of_.find(original);
    if (found == family_of_.end() || found->second->layers.size() < 2) return call;

    Family& family = *found->second;
    const ops::Builder build(original->origin);
    int64_t start = 0;
    auto layer = family.layers.begin();
    for (; layer->result != original; ++layer) start += layer->product->shape().back();
    if (family.merged == nullptr) {
      TENON_ASSIGN_OR_RETURN(family.merged,
                             Merge(build, inputs_.at(layer->product), family.layers));
    }
    return build("strided_slice", {family.merged},
                 {{"begin", Ints{start}},
                  {"end", Ints{start + original->shape().back()}},
                  {"axes", Ints{original->rank() - 1}}});
  }

 private:
  struct Family {
    std::vector<Layer> layers;
    Expr merged;
  };

  bool IsConstant(const Expr& node) const { return !varying_.contains(node.get()); }

  std::optional<Layer> LayerOf(const Expr& call) const {
    if (!call->Calls(Role::kMatrixProduct) || call->op().fusion != graph::Fusion::kWindow ||
        !call->dtype().is_float() || IsConstant(call) || TouchesEmptyTensor(*call))
      return std::nullopt;
    const Expr& weights = call->operands[1];
    const int64_t columns = call->shape().back();
    if (!IsConstant(weights) || weights->rank() != 2 || columns % kColumnUnit != 0)
      return std::nullopt;
    Layer layer{.product = call, .result = call};
    if (const Exprs& users = users_.at(call); users.size() == 1 && users[0]->Calls(Role::kShift)) {
      const Expr& other = users[0]->operands[users[0]->operands[0] == call ? 1 : 0];
      if (IsConstant(other) && other->shape() == Shape{columns}) layer = {call, other, users[0]};
    }
    const auto only_moves = [](const Expr& user) {
      return user->Is<graph::OpCall>() && user->op().fusion == graph::Fusion::kInjective;
    };
    return std::ranges::all_of(users_.at(layer.result), only_moves) ? std::optional(layer)
                                                                    : std::nullopt;
  }

  static Built Merge(const ops::Builder& build, const Expr& input,
                     const std::vector<Layer>& layers) {
    std::vector<Built> weights;
    std::vector<Built> biases;
    for (const Layer& layer : layers) {
      weights.emplace_back(layer.product->operands[1]);
      biases.emplace_back(layer.bias);
    }
    Built product = build("matmul", {input, build("concatenate", weights, {{"axis", 1}})});
    if (layers[0].bias == nullptr) return product;
    return build("add", {product, build("concatenate", biases, {{"axis", 0}})});
  }

  std::unordered_set<const graph::Node*> varying_;
  std::unordered_map<Expr, Exprs> users_;
  std::map<std::pair<Expr, bool>, Family> families_;  // By input, and whether they have biases.
  std::unordered_map<Expr, Family*> family_of_;       // By a layer's result.
  std::unordered_map<Expr, Expr> inputs_;             // What each product's left side became.
};

}  // namespace

absl::StatusOr<Expr> MergeProducts(const Expr& function, OwnsDevice owns) {
  Merger merger(function, owns);
  return graph::Rewrite(function, [&](const Expr& original, Exprs operands) {
    return merger(original, std::move(operands));
  });
}

}  // namespace tenon::backends
