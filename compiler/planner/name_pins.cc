#include "compiler/planner/name_pins.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/status.h"
#include "compiler/graph/name_pattern.h"
#include "compiler/graph/walk.h"
#include "compiler/planner/annotation.h"

namespace tenon::planner {
namespace {

using graph::Expr;
using graph::Exprs;
using graph::Node;

class Pinner {
 public:
  Pinner(const std::vector<NamePin>& pins, VirtualDevice default_device)
      : pins_(pins), default_device_(std::move(default_device)) {}

  absl::StatusOr<Expr> Annotate(const Expr& function) {
    const Exprs order = PostOrder(function);
    constants_ = ConstantNodes(order);
    devices_.clear();
    bridges_.clear();
    for (const Expr& node : order) MatchName(*node);
    PinInputs(order);
    return graph::Rewrite(function, [&](const Expr& node, Exprs operands) {
      for (size_t i = 0; i < operands.size(); ++i) {
        operands[i] = Bridge(*node->operands[i], operands[i], *node);
      }
      return WithOperands(node, std::move(operands));
    });
  }

  absl::Status CheckAllMatched() const {
    for (const NamePin& pin : pins_) {
      if (matched_.contains(&pin)) continue;
      return graph::MatchesNone("--pin", pin.pattern, names_);
    }
    return absl::OkStatus();
  }

 private:
  void MatchName(const Node& node) {
    const std::string& name = node.origin.name;
    if (!node.Is<graph::OpCall>() || name.empty()) return;
    names_.insert(name);
    for (const NamePin& pin : pins_) {
      if (!graph::Matches(pin.pattern, name)) continue;
      matched_.insert(&pin);
      if (!constants_.contains(&node)) devices_[&node] = pin.device;
    }
  }

  // A parameter that only the operators of one pin read starts on that device.
  void PinInputs(const Exprs& order) {
    const Node& function = *order.back();
    std::unordered_map<const Node*, std::set<VirtualDevice>> readers;
    for (const Expr& node : order) {
      for (const Expr& operand : node->operands) {
        const bool is_read = node.get() != &function || operand == function.body();
        if (is_read && operand->Is<graph::Variable>()) readers[operand.get()].insert(PinOf(*node));
      }
    }
    for (const Expr& parameter : function.parameters()) {
      const std::set<VirtualDevice>& devices = readers[parameter.get()];
      if (devices.size() == 1) devices_[parameter.get()] = *devices.begin();
    }
  }

  // Open if it has none.
  VirtualDevice PinOf(const Node& node) const {
    const auto found = devices_.find(&node);
    return found == devices_.end() ? VirtualDevice() : found->second;
  }

  // What `user` reads in place of `value`, whose rewritten form is `rewritten`.
  Expr Bridge(const Node& value, const Expr& rewritten, const Node& user) {
    const VirtualDevice from = PinOf(value);
    const VirtualDevice to = PinOf(user);
    if (from == to || constants_.contains(&value) ||
        (user.Is<graph::Function>() && value.Is<graph::Variable>())) {
      return rewritten;
    }
    Expr& bridge = bridges_[{&value, to}];
    if (bridge == nullptr) {
      bridge = OnDevice{from.is_open() ? default_device_ : from}.Around(rewritten, value.origin);
      if (!to.is_open()) bridge = OnDevice{to, true}.Around(bridge, user.origin);
    }
    return bridge;
  }

  const std::vector<NamePin>& pins_;
  const VirtualDevice default_device_;
  std::set<const NamePin*> matched_;
  std::set<std::string> names_;

  // Of the function at hand.
  std::unordered_set<const Node*> constants_;
  std::unordered_map<const Node*, VirtualDevice> devices_;
  std::map<std::pair<const Node*, VirtualDevice>, Expr> bridges_;  // By value and destination.
};

}  // namespace

absl::StatusOr<graph::Module> PinByName(graph::Module module, const std::vector<NamePin>& pins,
                                        const CompilationConfig& config) {
  if (pins.empty()) return module;
  for (const NamePin& pin : pins) {
    TENON_RETURN_IF_ERROR(Annotate(config.Canonical(pin.device).status(), "--pin " + pin.pattern));
  }
  Pinner pinner(pins, config.default_device().device);
  for (auto& [name, function] : module.functions) {
    TENON_ASSIGN_OR_RETURN(function, pinner.Annotate(function));
  }
  TENON_RETURN_IF_ERROR(pinner.CheckAllMatched());
  return module;
}

}  // namespace tenon::planner
