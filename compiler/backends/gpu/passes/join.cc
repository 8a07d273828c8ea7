#include "compiler/backends/gpu/passes/join.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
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
using graph::Primitive;
using ops::Built;

// Bounds the size of a joined kernel, and so the time to compile it.
constexpr size_t kMostNodes = 64;

const Primitive& KernelOf(const Expr& call) { return *call->operands[0]->As<Primitive>(); }

bool IsStaticView(const Expr& node) {
  return node->Calls(graph::Role::kView) && !TouchesOpenExtent(*node);
}

Expr BeforeViews(Expr node) {
  while (IsStaticView(node)) node = Expr(node->operands[0]);
  return node;
}

// A kernel that does the work of two. An argument that they share is passed once.
class Joined {
 public:
  Built Of(const Expr& call, const Expr& argument) {
    TENON_ASSIGN_OR_RETURN(const Expr computed, Inline(argument));
    known_[argument] = computed;
    TENON_ASSIGN_OR_RETURN(Expr body, Inline(call));
    return graph::MakeKernelCall({parameters_, std::move(body)}, arguments_);
  }

 private:
  Built Inline(const Expr& call) {
    if (IsStaticView(call)) {
      TENON_ASSIGN_OR_RETURN(Expr inside, Inline(call->operands[0]));
      return WithOperands(call, {std::move(inside)});
    }
    const Primitive& kernel = KernelOf(call);
    std::unordered_map<Expr, Expr> given;
    for (size_t i = 0; i < kernel.parameters.size(); ++i) {
      const Expr& argument = call->operands[i + 1];
      if (!known_.contains(argument)) {
        arguments_.push_back(argument);
        known_[argument] = parameters_.emplace_back(
            MakeNode(graph::Variable{absl::StrCat("p", parameters_.size())}, {}, argument->type));
      }
      given[kernel.parameters[i]] = known_.at(argument);
    }
    return graph::Rewrite(kernel.body, [&](const Expr& node, Exprs operands) -> Built {
      return given.contains(node) ? given.at(node) : WithOperands(node, std::move(operands));
    });
  }

  Exprs parameters_;
  Exprs arguments_;
  std::unordered_map<Expr, Expr> known_;  // What stands for each argument in the kernel.
};

}  // namespace

bool HasOperator(const Expr& node, absl::FunctionRef<bool(const graph::Op&)> is_sought) {
  return IsKernelCall(*node) && std::ranges::any_of(CallsOf(KernelOf(node)), [&](const Expr& call) {
           return is_sought(call->op());
         });
}

absl::StatusOr<Expr> JoinKernels(const Expr& function, OwnsDevice owns, const JoinRule& rule) {
  const Exprs order = PostOrder(function);
  const auto varying = VaryingNodes(order);
  std::unordered_map<Expr, Exprs> users;
  for (const Expr& node : order) {
    if (IsStaticView(node)) continue;
    for (const Expr& operand : node->operands) users[BeforeViews(operand)].push_back(node);
  }
  const auto stays_apart = [](const graph::Op& op) { return op.index_limit || op.loops; };
  return graph::Rewrite(function, [&](const Expr& original, Exprs operands) -> Built {
    TENON_ASSIGN_OR_RETURN(Expr call, WithOperands(original, operands));
    if (!IsKernelCall(*call) || !owns(call->device) || operands.size() > kMostNodes ||
        !rule.is_consumer(call))
      return call;
    for (size_t i = 1; i < operands.size(); ++i) {
      const Expr given = BeforeViews(original->operands[i]);
      const Expr producer = BeforeViews(operands[i]);
      if (!IsKernelCall(*producer) || !varying.contains(given.get()) ||
          producer->device != call->device || HasOperator(producer, stays_apart) ||
          std::ranges::count(call->operands, operands[i]) == 0 ||
          !rule.is_producer(producer, users.at(given)))
        continue;
      TENON_ASSIGN_OR_RETURN(const Expr joined, Joined().Of(call, operands[i]));
      const Primitive& kernel = KernelOf(joined);
      if (CallsOf(kernel).size() + kernel.parameters.size() <= kMostNodes && rule.accepts(kernel))
        call = joined;
    }
    return call;
  });
}

}  // namespace tenon::backends
