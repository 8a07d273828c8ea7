// A layer ends at a tensor that passes from one launch to another. Such a tensor is in memory
// anyway, so to read it changes no kernel that computes it.

#include "compiler/driver/probes/layers.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "compiler/graph/constants.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"

namespace tenon::probes {
namespace {

using graph::Expr;
using Role = graph::SourceNode::Role;
using Tensors = std::unordered_set<Expr>;

constexpr int kNoLaunch = -1;

// A node belongs to the last launch that names it. One that a pass has folded away belongs where
// its latest operand does.
std::unordered_map<Expr, int> LaunchesOf(const graph::Exprs& order, const v1::Probing& probing) {
  std::unordered_map<std::string, int> by_origin;
  for (int i = 0; i < probing.kernels_size(); ++i) {
    for (const std::string& origin : probing.kernels(i).origins()) by_origin[origin] = i;
  }
  std::unordered_map<Expr, int> launches;
  for (const Expr& node : order) {
    int launch = kNoLaunch;
    for (const Expr& operand : node->operands) launch = std::max(launch, launches.at(operand));
    const auto named = by_origin.find(node->origin.ToString());
    launches[node] = named != by_origin.end() && !node->operands.empty() ? named->second : launch;
  }
  return launches;
}

class LayerFinder {
 public:
  LayerFinder(const Outline& model, const v1::Probing& probing)
      : model_(model), order_(PostOrder(model.main())), launches_(LaunchesOf(order_, probing)) {}

  Tensors EveryTensor() const {
    Tensors all;
    for (const Expr& node : order_) {
      if (CanEnd(node)) all.insert(node);
    }
    return all;
  }

  Tensors BetweenLaunches() const {
    Tensors ends;
    for (const Expr& user : order_) {
      const bool is_result = user == model_.main() || user == model_.main()->body();
      for (const Expr& operand : user->operands) {
        const bool leaves = (is_result && !user->Is<graph::OpCall>()) ||
                            launches_.at(operand) != launches_.at(user);
        if (leaves && launches_.at(operand) != kNoLaunch && CanEnd(operand))
          ends.insert(AsStored(operand));
      }
    }
    return ends;
  }

  std::vector<Layer> Describe(const Tensors& ends) const {
    std::vector<Layer> layers;
    std::unordered_map<Expr, uint32_t> positions;
    for (const Outline::Node& node : model_.nodes()) {
      for (const Expr& tensor : model_.OwnOutputs(node)) {
        if (!ends.contains(tensor)) continue;
        layers.push_back({tensor, Describe(tensor, positions)});
        positions[tensor] = layers.size() - 1;
      }
    }
    return layers;
  }

  // The tensors of the nodes that lead from earlier `ends` to `end`.
  Tensors Within(const Expr& end, const Tensors& ends) const {
    Tensors within;
    for (const Outline::Node* node :
         NodesOf(end, [&](const Expr& x) { return ends.contains(x); })) {
      for (const Expr& tensor : model_.OwnOutputs(*node)) {
        if (CanEnd(tensor) && !OnlyDequantizes(*node)) within.insert(tensor);
      }
    }
    return within;
  }

 private:
  bool CanEnd(const Expr& tensor) const {
    const Outline::Node* const producer = model_.ProducerOf(tensor);
    return producer != nullptr && producer->role != Role::kInput && launches_.contains(tensor) &&
           !HasOpenExtent(tensor->type) && tensor->type.tensor.element_count() > 0 &&
           (tensor->dtype().is_float() || model_.QuantizationOf(tensor));
  }

  // Whether it gives just the numbers that its integers were made to stand for.
  bool OnlyDequantizes(const Outline::Node& node) const {
    if (node.role != Role::kConversion || node.inputs.size() < 2) return false;
    const std::optional<Quantization> stated = model_.QuantizationOf(node.inputs[0]);
    return stated && graph::ScalarOf(node.inputs[1]) == stated->scale &&
           (node.inputs.size() > 2 ? graph::ScalarOf(node.inputs[2]) : 0) == stated->zero;
  }

  // What a kernel stores of a dequantised tensor is its integers.
  Expr AsStored(const Expr& tensor) const {
    const Outline::Node& producer = *model_.ProducerOf(tensor);
    const graph::Exprs inputs = model_.VaryingInputs(producer);
    const bool is_dequantized = producer.role == Role::kConversion && inputs.size() == 1 &&
                                model_.QuantizationOf(inputs[0]) && CanEnd(inputs[0]);
    return is_dequantized ? inputs[0] : tensor;
  }

  // The nodes are elements of one array, so their addresses are in the model's order.
  std::set<const Outline::Node*> NodesOf(const Expr& end,
                                         absl::FunctionRef<bool(const Expr&)> stops) const {
    std::set<const Outline::Node*> nodes;
    for (graph::Exprs pending = {end}; !pending.empty();) {
      const Outline::Node* const node = model_.ProducerOf(pending.back());
      pending.pop_back();
      if (node->role == Role::kInput || !nodes.insert(node).second) continue;
      for (const Expr& input : model_.VaryingInputs(*node)) {
        if (!stops(input)) pending.push_back(input);
      }
    }
    return nodes;
  }

  v1::Probe Describe(const Expr& end, const std::unordered_map<Expr, uint32_t>& earlier) const {
    v1::Probe probe;
    probe.set_tensor(model_.Find(end)->name);
    probe.set_node(model_.ProducerOf(end)->name);
    std::set<uint32_t> sources;
    const auto is_source = [&](const Expr& tensor) {
      if (earlier.contains(tensor)) sources.insert(earlier.at(tensor));
      return earlier.contains(tensor);
    };
    for (const Outline::Node* node : NodesOf(end, is_source)) {
      probe.add_nodes(node->name);
      if (node->role == Role::kProduct || node->role == Role::kIntegerProduct)
        probe.set_product(node->name);
    }
    probe.mutable_sources()->Assign(sources.begin(), sources.end());
    if (launches_.at(end) != kNoLaunch) probe.set_kernel(launches_.at(end));
    return probe;
  }

  const Outline& model_;
  const graph::Exprs order_;
  const std::unordered_map<Expr, int> launches_;
};

}  // namespace

std::vector<Layer> LayersOf(const Outline& model, const v1::Probing& probing) {
  const LayerFinder finder(model, probing);
  const Tensors ends = probing.kernels().empty() ? finder.EveryTensor() : finder.BetweenLaunches();
  std::vector<Layer> layers = finder.Describe(ends);
  if (probing.within().empty()) return layers;

  Tensors finer;
  for (size_t i = 0; i < layers.size() && i <= std::ranges::max(probing.within()); ++i) {
    finer.insert(layers[i].tensor);
    if (std::ranges::count(probing.within(), i) > 0)
      finer.merge(finder.Within(layers[i].tensor, ends));
  }
  return finder.Describe(finer);
}

}  // namespace tenon::probes
