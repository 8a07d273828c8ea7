#include "compiler/planner/reasons.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <tuple>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "compiler/graph/op.h"
#include "compiler/planner/annotation.h"

namespace tenon::planner {
namespace {

using graph::Expr;
using graph::Node;
using Cause = Pin::Cause;

constexpr size_t kMaxOperandsShown = 4;
// A longer chain shows this many steps at each end.
constexpr size_t kStepsShown = 4;

Domain OtherEnd(const Tie& tie, Domain leaf) { return tie.a == leaf ? tie.b : tie.a; }

std::string NameOf(const Node& node) {
  if (const auto* variable = node.As<graph::Variable>()) return "%" + variable->name;
  if (const auto* global = node.As<graph::Global>()) return "@" + global->name;
  return "...";
}

std::string OperandsText(std::span<const Expr> operands) {
  std::vector<std::string> names;
  for (const Expr& operand : operands.first(std::min(operands.size(), kMaxOperandsShown))) {
    names.push_back(NameOf(*operand));
  }
  if (operands.size() > names.size()) names.emplace_back("...");
  return absl::StrCat("(", absl::StrJoin(names, ", "), ")");
}

// What a node's rule asks for.
std::string RuleOf(const Node& node) {
  const std::string text = Describe(node);
  if (IsAnnotation(node)) return absl::StrCat(text, " makes no copy");
  if (node.Is<graph::Global>()) return absl::StrCat(text, " has all its buffers on one device");
  if (node.Is<graph::Let>()) return absl::StrCat(text, " moves neither its value nor its body");
  if (node.Is<graph::Function>()) {
    return absl::StrCat(text, " has one device for each parameter, and one for its result");
  }
  if (node.Is<graph::Call>() || node.Calls(graph::Builtin::kCallLowered)) {
    return absl::StrCat(text, " passes each value where its function has it");
  }
  return absl::StrCat(text, " has its operands and its result on one device");
}

// One side of a conflict. `chain` goes from the value to the pin.
std::string SideText(const Pin& pin, std::span<const Tie* const> chain) {
  std::vector<const Node*> steps;
  for (const Tie* tie : chain) {
    if (tie->node != pin.node && (steps.empty() || steps.back() != tie->node)) {
      steps.push_back(tie->node);
    }
  }
  std::string text = absl::StrCat(
      "\n  ", pin.node->origin.Before(absl::StrCat("on ", pin.device, ", because ", Because(pin))));
  for (size_t shown = 0; shown < steps.size(); ++shown) {
    if (shown == kStepsShown && steps.size() > 2 * kStepsShown + 1) {
      absl::StrAppend(&text, "\n    and so on, through ", steps.size() - 2 * kStepsShown, " more");
      shown = steps.size() - kStepsShown;
    }
    const Node& step = *steps[steps.size() - 1 - shown];
    absl::StrAppend(&text, "\n    ", step.origin.Before("and " + RuleOf(step)));
  }
  return text;
}

// The position in `chain` of the tie that is best cut: the one that moves the fewest bytes, and
// then one after a variable. A cut just inside an annotation would defeat it, and comes last.
std::optional<size_t> BestCut(const std::vector<const Tie*>& chain) {
  const auto cost = [&](size_t position) {
    const Tie& tie = *chain[position];
    const Node& value = *tie.node->operands[tie.operand];
    return std::tuple(IsAnnotation(*tie.node),
                      BytesOf(value.type).value_or(std::numeric_limits<int64_t>::max()),
                      !value.Is<graph::Variable>());
  };
  std::optional<size_t> best;
  for (size_t i = 0; i < chain.size(); ++i) {
    if (chain[i]->operand != Tie::kUncuttable && (!best || cost(i) <= cost(*best))) best = i;
  }
  return best;
}

}  // namespace

std::string Describe(const Node& node) {
  const std::span<const Expr> operands = node.operands;
  if (node.Is<graph::OpCall>()) return absl::StrCat(node.op().name, OperandsText(operands));
  if (const auto* call = node.As<graph::BuiltinCall>()) {
    return absl::StrCat(SpecOf(call->builtin).name, OperandsText(operands));
  }
  if (const auto* construct = node.As<graph::Construct>()) {
    return construct->constructor + (operands.empty() ? "" : OperandsText(operands));
  }
  if (const auto* projection = node.As<graph::Projection>()) {
    const std::string tuple = NameOf(*operands[0]);
    return absl::StrCat(tuple == "..." ? "(...)" : tuple, ".", projection->field);
  }
  if (node.Is<graph::Call>()) return NameOf(*operands[0]) + OperandsText(operands.subspan(1));
  if (node.Is<graph::Tuple>()) return OperandsText(operands);
  if (node.Is<graph::Let>()) return "let " + NameOf(*operands[1]);
  if (node.Is<graph::If>()) return "if " + OperandsText(operands.first(1));
  if (node.Is<graph::Match>()) return "match " + OperandsText(operands.first(1));
  if (node.Is<graph::Function>()) return "fn " + OperandsText(node.parameters());
  return node.is_constant() ? "a constant" : NameOf(node);
}

std::string Because(const Pin& pin) {
  const Node& node = *pin.node;
  switch (pin.cause) {
    case Cause::kAnnotatedBody:
      return absl::StrCat(Describe(*node.operands[0]), " is placed there");
    case Cause::kAnnotatedResult:
      return absl::StrCat(Describe(*node.operands[0]), " is asked for there");
    case Cause::kCopySource:
      return absl::StrCat(Describe(*node.operands[0]), " is copied from there");
    case Cause::kCopyDestination:
      return absl::StrCat(Describe(*node.operands[0]), " is copied to there");
    case Cause::kParameter:
      return absl::StrCat("its function states that ", Describe(node), " is there");
    case Cause::kResult:
      return absl::StrCat(Describe(node), " states that its result is there");
    case Cause::kHost:
      return absl::StrCat(Describe(node), " keeps shapes, sizes and offsets on the host");
    case Cause::kAllocation:
      return absl::StrCat(Describe(node), " allocates there");
    case Cause::kBuffer:
      return absl::StrCat(Describe(node), " has a buffer there");
    case Cause::kDefaultDevice:
      return "nothing places the function's result, and that is the default device";
    case Cause::kFunctionDevice:
      return absl::StrCat("nothing places ", Describe(node),
                          ", and its function's result is there");
    case Cause::kLetDevice:
      return absl::StrCat("nothing places ", Describe(node), ", and its let is there");
    case Cause::kContextDevice:
      break;
  }
  return absl::StrCat("nothing places the operand of ", Describe(node), ", which is there");
}

Chains::Chains(size_t domain_count, std::span<const Tie> ties, const std::vector<const Pin*>& pins)
    : links_(domain_count) {
  std::vector<std::vector<const Tie*>> ties_of(domain_count);
  for (const Tie& tie : ties) {
    ties_of[tie.a].push_back(&tie);
    ties_of[tie.b].push_back(&tie);
  }
  std::vector<Domain> reached;
  const auto reach = [&](Domain leaf, const Link& link) {
    if (links_[leaf].pin != nullptr) return;
    links_[leaf] = link;
    reached.push_back(leaf);
  };
  for (const Pin* pin : pins) reach(pin->leaf, {pin});
  for (size_t i = 0; i < reached.size(); ++i) {
    const Domain leaf = reached[i];
    for (const Tie* tie : ties_of[leaf]) reach(OtherEnd(*tie, leaf), {links_[leaf].pin, tie});
  }
}

std::vector<const Tie*> Chains::From(Domain leaf) const {
  std::vector<const Tie*> chain;
  for (; links_[leaf].next != nullptr; leaf = OtherEnd(*chain.back(), leaf)) {
    chain.push_back(links_[leaf].next);
  }
  return chain;
}

absl::Status ConflictError(const Constraints& constraints, const Conflict& conflict, bool settled) {
  const Pin& first = constraints.pins[std::min(conflict.first, conflict.second)];
  const Pin& second = constraints.pins[std::max(conflict.first, conflict.second)];
  std::vector<Tie> ties = constraints.ties;
  if (conflict.over_scope) std::erase_if(ties, [](const Tie& tie) { return !tie.shares_scope; });
  // If ties that no copy can cut join the two, a copy elsewhere would not help.
  std::vector<Tie> firm = ties;
  std::erase_if(firm, [](const Tie& tie) { return tie.operand != Tie::kUncuttable; });
  if (Chains(constraints.domains.size(), firm, {&second}).PinOf(first.leaf)) ties = firm;
  const std::vector<const Tie*> chain =
      Chains(constraints.domains.size(), ties, {&second}).From(first.leaf);

  const Node* place = second.node;
  std::string value = "one value";
  std::string hint = "no copy can go between the two, so they must agree";
  auto middle = chain.end();
  if (const std::optional<size_t> cut = BestCut(chain)) {
    const Tie& tie = *chain[*cut];
    place = tie.node;
    value = Describe(*place->operands[tie.operand]);
    hint = absl::StrCat("copy it with device_copy(", value, ", ...)",
                        settled ? "" : ", or pass --place auto");
    // The chains part at the value's own leaf.
    middle = chain.begin();
    for (Domain leaf = first.leaf; leaf != tie.a; ++middle) leaf = OtherEnd(**middle, leaf);
  } else if (std::ranges::any_of(chain, [](const Tie* tie) { return IsAnnotation(*tie->node); })) {
    absl::StrAppend(&hint, "; a function, a reference or a storage is never copied");
  }
  const std::vector<const Tie*> backward(std::make_reverse_iterator(middle), chain.rend());
  return place->origin.Blame(InputError(
      value, " cannot be on both ", first.device, " and ", second.device, SideText(first, backward),
      SideText(second, {middle, chain.end()}), "\n  hint: ", hint));
}

}  // namespace tenon::planner
