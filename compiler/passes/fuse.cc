// Decides which operators share a kernel.
//
// A group has one result, its root. Nodes are visited from the outputs backward, and a node joins
// the group that holds all of its users if that costs no repeated work. Otherwise it is stored, and
// is the root of a new group. What a node may do in a group depends on its alignment: how the
// elements that are read from it relate to the element of the root that is being computed.
//
// A group has one of three shapes, and every back end has a schedule for each:
//
//   data movement and element-wise operators alone
//   one anchor (a product, a window or a reduction) with an element-wise epilogue
//   any number of reductions along the last axis, with whatever works on the same rows
//
// The third finds a layer norm or a softmax by what it computes, however an exporter spells it. An
// operator with loops of its own is in none of these: it is a kernel by itself.
//
// Where two open extents meet that are not known to be equal, either may be broadcast, so the
// operands count as scattered.

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/quantization.h"
#include "compiler/ops/shapes.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {
namespace {

using graph::Expr;
using graph::Exprs;
using graph::Fusion;
using graph::Node;
using graph::Role;

// Bounds the depth of a kernel's expressions, and so the time and the stack that it takes.
constexpr int kMaxGroupSize = 48;

// From best to worst.
enum class Alignment : uint8_t {
  kSameElement,
  kSameRow,
  kScattered,
  kRepeated,  // Scattered, and each element is read many times.
};

// The root of each operator call's group.
using Roots = std::unordered_map<const Node*, const Node*>;

bool IsRowReduction(const Node& call) {
  if (call.op().fusion == Fusion::kRow) return true;
  return call.op().fusion == Fusion::kReduce && call.attributes().Flag("keepdims") &&
         *ops::ReducedAxes(call.attributes(), call.rank()) == graph::Ints{call.rank() - 1};
}

bool IsAnchor(const Node& call) {
  return call.op().fusion >= Fusion::kReduce && !call.op().loops && !IsRowReduction(call);
}

// Whether it takes the float32 sums of an anchor on halves, which storing the anchor would round.
bool TakesUnroundedSums(const Node& call) {
  if (!call.Calls(Role::kConvert) || call.dtype() != kFloat32) return false;
  const Node& sums = *call.operands[0];
  return sums.Is<graph::OpCall>() && sums.op().fusion >= Fusion::kWindow && !sums.op().loops &&
         sums.dtype().is_half() && ops::AreOneOperator(call, sums);
}

// Whether it may read one tensor at several places, each of which gets a copy of its expression.
bool Forks(const Node& call) { return call.Calls(Role::kJoin) || call.op().index_limit; }

bool HasSameRows(const Node& a, const Node& b) {
  const graph::Extents x = a.extents();
  const graph::Extents y = b.extents();
  return !x.empty() && x.size() == y.size() && std::equal(x.begin(), x.end() - 1, y.begin());
}

// Its number of elements, if no open extent is short.
double LikelySize(const Node& node) {
  double size = 1;
  for (const graph::Extent& extent : node.extents())
    size *= static_cast<double>(std::max<int64_t>(extent.typical(), extent.is_open() ? 2 : 0));
  return size;
}

// Whether it needs no kernel: its result is its operand's memory, or has no elements.
bool IsShapeOnly(const Node& call) { return call.Calls(Role::kView) || call.Calls(Role::kExtent); }

class Grouper {
 public:
  explicit Grouper(const Exprs& order) : varying_(VaryingNodes(order)) {
    for (const Expr& node : order) {
      for (const Expr& operand : node->operands) users_[operand.get()].push_back(node.get());
      if (node->As<graph::OpCall>() != nullptr && (IsAnchor(*node) || ExtendsEpilogue(*node))) {
        epilogues_.insert(node.get());
      }
    }
    for (auto node = order.rbegin(); node != order.rend(); ++node) {
      if ((*node)->As<graph::OpCall>() != nullptr) Place(**node);
    }
  }

  Roots RootsOfCalls() const {
    Roots roots;
    for (const auto& [node, place] : places_) roots[node] = place.root;
    return roots;
  }

 private:
  struct Placement {
    const Node* root;
    Alignment alignment = Alignment::kSameElement;
    // The nearest user, direct or not, that computes its own indices into this node.
    const Node* indexer = nullptr;
    bool forked = false;  // Whether a user in the group, direct or not, forks.
  };

  struct Group {
    int size = 0;
    bool has_anchor = false;
    bool has_rows = false;
  };

  // Whether a user that has been seen so far makes the kernel of `node` end there.
  bool EndsEpilogue(const Node& node) const {
    return std::ranges::any_of(users_.at(&node), [](const Node* user) {
      return user->Is<graph::OpCall>() && user->op().fusion != Fusion::kElementwise &&
             !IsRowReduction(*user);
    });
  }

  bool ExtendsEpilogue(const Node& call) const {
    return call.op().fusion == Fusion::kElementwise &&
           std::ranges::any_of(call.operands, [&](const Expr& operand) {
             return epilogues_.contains(operand.get()) && operand->extents() == call.extents() &&
                    !EndsEpilogue(*operand);
           });
  }

  void Place(const Node& call) {
    std::optional<Placement> place = PlaceAmongUsers(call);
    if (!place || !MayJoin(call, *place)) place = {.root = &call};
    places_.emplace(&call, *place);
    Group& group = groups_[place->root];
    ++group.size;
    group.has_anchor |= IsAnchor(call);
    group.has_rows |= IsRowReduction(call);
  }

  // Where `node` would stand in its users' group, if they all read it alike in one group.
  std::optional<Placement> PlaceAmongUsers(const Node& node) {
    std::optional<Placement> shared;
    for (const Node* user : users_[&node]) {
      const std::optional<Placement> place = PlaceUnder(*user, node);
      if (!place) return std::nullopt;
      if (shared && (shared->root != place->root || shared->indexer != place->indexer)) {
        return std::nullopt;
      }
      if (!shared || place->alignment > shared->alignment) shared = place;
    }
    return shared;
  }

  std::optional<Placement> PlaceUnder(const Node& user, const Node& node) const {
    const auto found = places_.find(&user);
    if (found == places_.end() || user.op().fusion >= Fusion::kWindow) return std::nullopt;
    // A reshape that is stored costs nothing as it is.
    if (IsShapeOnly(user) && found->second.root == &user) return std::nullopt;
    Placement place = found->second;
    Alignment step = Alignment::kScattered;
    if ((user.op().fusion == Fusion::kElementwise && !MayStretch(user, node)) ||
        IsRowReduction(user)) {
      if (HasSameRows(node, user) && place.alignment <= Alignment::kSameRow) {
        step = Alignment::kSameRow;
      }
      if (node.extents() == user.extents() && !IsRowReduction(user)) step = Alignment::kSameElement;
    } else {
      place.indexer = &user;
      place.forked |= Forks(user);
    }
    const bool spreads = user.op().fusion == Fusion::kElementwise || user.Calls(Role::kRepeat) ||
                         user.op().index_limit;
    if (step == Alignment::kScattered && spreads && LikelySize(node) < LikelySize(user)) {
      step = Alignment::kRepeated;
    }
    place.alignment = std::max(place.alignment, step);
    return place;
  }

  bool MayJoin(const Node& call, const Placement& place) {
    const Group& group = groups_[place.root];
    if (call.Calls(Role::kExtent) || call.op().loops) return false;
    // A layer's bytes are a quarter of its sums, so its kernel ends with them.
    if (call.Calls(ops::kQuantize) && epilogues_.contains(&call)) return false;
    // Work on constants stays apart, to be done once.
    if (group.size == kMaxGroupSize || varying_.contains(&call) != varying_.contains(place.root)) {
      return false;
    }
    // It joins only where its anchor can follow.
    if (TakesUnroundedSums(call) && group.size + 1 == kMaxGroupSize) return false;
    if (IsAnchor(call) || TakesUnroundedSums(call)) {
      return place.alignment == Alignment::kSameElement && !group.has_anchor && !group.has_rows;
    }
    if (IsRowReduction(call)) return place.alignment <= Alignment::kSameRow && !group.has_anchor;
    // Forks within forks would multiply.
    if (call.op().fusion == Fusion::kInjective) return !place.forked || !Forks(call);
    // An epilogue is better done by its anchor, while the values are in registers.
    return place.alignment <=
           (epilogues_.contains(&call) ? Alignment::kSameRow : Alignment::kScattered);
  }

  std::unordered_set<const Node*> varying_;
  std::unordered_set<const Node*> epilogues_;  // Anchors, and the element-wise calls after them.
  std::unordered_map<const Node*, std::vector<const Node*>> users_;
  std::unordered_map<const Node*, Placement> places_;
  std::unordered_map<const Node*, Group> groups_;  // By root.
};

// Turns groups into calls of primitive functions.
class Outliner {
 public:
  explicit Outliner(Roots roots) : roots_(std::move(roots)) {}

  // A group is outlined at its root. Until then, each of its calls stands for itself.
  absl::StatusOr<Expr> operator()(const Expr& original, Exprs operands) {
    const auto found = roots_.find(original.get());
    const bool is_root = found != roots_.end() && found->second == original.get();
    if (found == roots_.end() || (is_root && IsShapeOnly(*original))) {
      return WithOperands(original, std::move(operands));
    }
    operands_[original.get()] = std::move(operands);
    if (!is_root) return original;
    Kernel kernel;
    TENON_ASSIGN_OR_RETURN(Expr body, Copy(original, kernel));
    return graph::MakeKernelCall({std::move(kernel.parameters), std::move(body)}, kernel.arguments);
  }

 private:
  struct Kernel {
    Exprs parameters;
    Exprs arguments;
    std::unordered_map<const Node*, Expr> copies;
  };

  // `call` over the kernel's parameters. They are made from left to right, so that the arguments,
  // which may have side effects, are still computed in that order.
  absl::StatusOr<Expr> Copy(const Expr& call, Kernel& kernel) {
    if (kernel.copies.contains(call.get())) return kernel.copies.at(call.get());
    Exprs operands = std::move(operands_.extract(call.get()).mapped());
    for (size_t i = 0; i < operands.size(); ++i) {
      const auto producer = roots_.find(call->operands[i].get());
      if (call->op().loops) {
        operands[i] = NewParameter(operands[i], kernel);  // Its loops take a buffer for each.
      } else if (producer != roots_.end() && producer->second == roots_.at(call.get())) {
        TENON_ASSIGN_OR_RETURN(operands[i], Copy(call->operands[i], kernel));
      } else if (!operands[i]->Is<graph::Literal>() || operands[i]->rank() > 0) {
        operands[i] = ParameterFor(operands[i], kernel);
      }
    }
    TENON_ASSIGN_OR_RETURN(const Expr copy, WithOperands(call, std::move(operands)));
    return kernel.copies[call.get()] = copy;
  }

  // Exporters merge weights that happen to be equal. Each use of one gets its own parameter, so
  // that a retrained model has the same kernels.
  static Expr ParameterFor(const Expr& argument, Kernel& kernel) {
    const auto known = std::ranges::find(kernel.arguments, argument);
    if (known != kernel.arguments.end() && argument->As<graph::Weight>() == nullptr) {
      return kernel.parameters[known - kernel.arguments.begin()];
    }
    return NewParameter(argument, kernel);
  }

  static Expr NewParameter(const Expr& argument, Kernel& kernel) {
    kernel.arguments.push_back(argument);
    return kernel.parameters.emplace_back(
        MakeNode(graph::Variable{absl::StrCat("p", kernel.parameters.size())}, {}, argument->type));
  }

  Roots roots_;
  std::unordered_map<const Node*, Exprs> operands_;  // What those of each call in a group became.
};

absl::StatusOr<graph::Expr> Outline(const graph::Expr& function, Roots roots) {
  Outliner outliner(std::move(roots));
  return graph::Rewrite(function, [&](const Expr& original, Exprs operands) {
    return outliner(original, std::move(operands));
  });
}

}  // namespace

absl::StatusOr<graph::Expr> Fuse(const graph::Expr& function) {
  return Outline(function, Grouper(PostOrder(function)).RootsOfCalls());
}

absl::StatusOr<graph::Expr> Isolate(const graph::Expr& function) {
  Roots roots;
  for (const Expr& node : PostOrder(function)) {
    if (node->As<graph::OpCall>() != nullptr) roots[node.get()] = node.get();
  }
  return Outline(function, std::move(roots));
}

}  // namespace tenon::passes
