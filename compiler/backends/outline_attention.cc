// The search here goes by how operators read their arguments, outward from each softmax. What it
// finds is only a candidate: Attention::Of decides, by what the calls compute.

#include "compiler/backends/outline_attention.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Exprs;
using graph::Fusion;
using graph::Role;
using Group = std::unordered_set<Expr>;

// It bounds the depth of each search, and of the kernel's expressions.
constexpr int kLongestPath = 12;

bool IsElementwise(const Expr& node) {
  return node->Is<graph::OpCall>() && node->op().fusion == Fusion::kElementwise;
}

bool IsNumber(const Expr& node) { return node->dtype().is_float() && ScalarOf(node).has_value(); }

bool IsProduct(const Expr& node) {
  return node->Calls(Role::kMatrixProduct) && node->op().fusion == Fusion::kWindow;
}

// Adds the element-wise calls and views from `node` back to a source, and returns that or null.
Expr AddPath(const Expr& node, absl::FunctionRef<bool(const Expr&)> is_source, Group& group,
             int room = kLongestPath) {
  Expr source = is_source(node) ? node : nullptr;
  if (source == nullptr && node->Calls(Role::kView) && room > 0)
    source = AddPath(node->operands[0], is_source, group, room - 1);
  if (source == nullptr && IsElementwise(node) && room > 0) {
    for (const Expr& operand : node->operands) {
      if (operand->shape() != node->shape()) continue;
      // A second path may only lead to the same source.
      const auto is_same = [&](const Expr& each) { return each == source; };
      if (source != nullptr) {
        AddPath(operand, is_same, group, std::min(room - 1, 2));
      } else {
        source = AddPath(operand, is_source, group, room - 1);
      }
    }
  }
  if (source != nullptr) group.insert(node);
  return source;
}

// Adds the calls that only move an operand's elements, or scale them.
void AddMoves(Expr node, bool with_scales, Group& group) {
  for (int count = 0; count < kLongestPath && node->Is<graph::OpCall>(); ++count) {
    const std::span<const Expr> data = DataOperands(*node);
    const bool scales =
        with_scales && node->Calls(Role::kScale) && std::ranges::count_if(data, IsNumber) == 1;
    if (!scales && (node->op().fusion != Fusion::kInjective || data.size() != 1 ||
                    node->Calls(Role::kExtent) || IsNumber(data[0])))
      break;
    group.insert(node);
    node = Expr(IsNumber(data[0]) ? data[1] : data[0]);
  }
}

// A kernel, and what its parameters stand for.
struct Outlined {
  graph::Primitive kernel;
  Exprs arguments;
};

class Outliner {
 public:
  Outliner(const Expr& function, OwnsDevice owns, SuitsAttention suits) : suits_(suits) {
    const Exprs order = PostOrder(function);
    varying_ = VaryingNodes(order);
    users_ = UsersOf(order);
    for (const Expr& node : order) {
      if (IsProduct(node) && varying_.contains(node.get()) && owns(node->device)) Try(node);
    }
  }

  absl::StatusOr<Expr> operator()(const Expr& original, Exprs operands) {
    const auto found = kernels_.find(original);
    Expr& result = rewritten_[original];
    if (found == kernels_.end()) {
      TENON_ASSIGN_OR_RETURN(result, WithOperands(original, std::move(operands)));
      return result;
    }
    Exprs arguments = found->second.arguments;
    for (Expr& argument : arguments) argument = rewritten_.at(argument);
    return result = MakeKernelCall(found->second.kernel, arguments);
  }

 private:
  // `last` would be the product of the weights and the values.
  void Try(const Expr& last) {
    Group group;
    const auto is_softmax = [](const Expr& node) {
      return node->Calls(Role::kSoftmax) || node->Calls(Role::kSafeSoftmax);
    };
    const Expr softmax = AddPath(last->operands[0], is_softmax, group);
    const Expr first = softmax ? AddPath(softmax->operands[0], IsProduct, group) : nullptr;
    if (first == nullptr || first->dtype() != last->dtype() || TouchesEmptyTensor(*first) ||
        TouchesEmptyTensor(*last))
      return;
    const auto stays_inside = [&](const Expr& node) {
      return std::ranges::all_of(
          users_.at(node), [&](const Expr& user) { return user == last || group.contains(user); });
    };
    if (!std::ranges::all_of(group, stays_inside) || group.contains(last->operands[1])) return;

    // It also takes what turns a mask of bools into numbers for this attention alone.
    for (const Expr& node : Exprs(group.begin(), group.end())) {
      for (const Expr& mask : IsElementwise(node) ? node->operands : Exprs()) {
        if (IsElementwise(mask) && mask->operands[0]->dtype().is_bool() && stays_inside(mask))
          group.insert(mask);
      }
    }
    group.insert(last);
    AddMoves(first->operands[0], /*with_scales=*/true, group);
    AddMoves(first->operands[1], /*with_scales=*/true, group);
    AddMoves(last->operands[1], /*with_scales=*/false, group);
    // A transpose that another kernel ends with is stored, and so is its argument.
    std::erase_if(group, [&](const Expr& node) { return kernels_.contains(node); });
    Expr root = last;
    if (const Exprs& users = users_.at(last);
        users.size() == 1 && users[0]->Calls(Role::kPermute) &&
        users[0]->attributes().List("axes").size() == users[0]->shape().size() &&
        users[0]->attributes().List("axes").back() == last->rank() - 1) {
      group.insert(root = users[0]);
    }

    Outlined outlined;
    std::unordered_map<Expr, Expr> copies;
    const absl::StatusOr<Expr> body = Copy(root, group, copies, outlined);
    if (!body.ok()) return;
    outlined.kernel.body = *body;
    const std::optional<Attention> attention = Attention::Of(Kernel(outlined.kernel, ""));
    if (attention && suits_(*attention)) kernels_[root] = std::move(outlined);
  }

  absl::StatusOr<Expr> Copy(const Expr& node, const Group& group,
                            std::unordered_map<Expr, Expr>& copies, Outlined& outlined) const {
    if (node->Is<graph::Literal>() && node->rank() == 0) return node;
    if (copies.contains(node)) return copies.at(node);
    if (!group.contains(node) || !varying_.contains(node.get())) {
      Exprs& parameters = outlined.kernel.parameters;
      outlined.arguments.push_back(node);
      return copies[node] = parameters.emplace_back(
                 MakeNode(graph::Variable{absl::StrCat("p", parameters.size())}, {}, node->type));
    }
    Exprs operands;
    for (const Expr& operand : node->operands) {
      // Exporters give some numbers an axis, which a broadcast ignores.
      const bool is_number = IsElementwise(node) && IsNumber(operand) && operand->rank() > 0 &&
                             node->shape().back() > 1 && operand->rank() < node->rank();
      TENON_ASSIGN_OR_RETURN(
          operands.emplace_back(),
          Copy(is_number ? ops::Scalar(operand->dtype(), *ScalarOf(operand)) : operand, group,
               copies, outlined));
    }
    TENON_ASSIGN_OR_RETURN(const Expr copy, WithOperands(node, std::move(operands)));
    return copies[node] = copy;
  }

  SuitsAttention suits_;
  std::unordered_set<const graph::Node*> varying_;
  graph::Users users_;
  std::unordered_map<Expr, Outlined> kernels_;  // By root.
  std::unordered_map<Expr, Expr> rewritten_;
};

}  // namespace

absl::StatusOr<Expr> OutlineAttention(const Expr& function, OwnsDevice owns, SuitsAttention suits) {
  Outliner outliner(function, owns, suits);
  return graph::Rewrite(function, [&](const Expr& original, Exprs operands) {
    return outliner(original, std::move(operands));
  });
}

}  // namespace tenon::backends
