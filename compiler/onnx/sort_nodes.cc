#include "compiler/onnx/sort_nodes.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/escaping.h"
#include "base/status.h"
#include "compiler/onnx/survey.h"
#include "onnx/onnx_pb.h"

namespace tenon::onnx_import {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using Names = std::vector<std::string_view>;
using NameSet = absl::flat_hash_set<std::string_view>;
// For each node, the positions of those whose outputs it reads.
using Producers = std::vector<std::vector<int>>;

absl::StatusOr<Names> SortGraph(onnx::GraphProto& graph);

// The node's inputs, and the names that its subgraphs take from outside. It sorts those subgraphs.
absl::StatusOr<Names> ReadsOf(onnx::NodeProto& node) {
  Names reads(node.input().begin(), node.input().end());
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (!attribute.has_g()) continue;
    TENON_ASSIGN_OR_RETURN(const Names outer, SortGraph(*attribute.mutable_g()));
    reads.insert(reads.end(), outer.begin(), outer.end());
  }
  return reads;
}

// Each node of `cycle` reads the next, and the last reads the first.
absl::Status RefuseCycle(const Nodes& nodes, std::span<const int> cycle) {
  constexpr size_t kMostListed = 8;
  std::string text;
  for (const int node : cycle.first(std::min(cycle.size(), kMostListed)))
    absl::StrAppend(&text, "\"", OriginOf(nodes[node]), "\" reads ");
  if (cycle.size() > kMostListed) absl::StrAppend(&text, "... reads ");
  return InputError("the model's nodes form a cycle: ", text, "\"", OriginOf(nodes[cycle[0]]),
                    "\"");
}

// A depth-first search, which puts a node that comes too late just before its first reader.
absl::StatusOr<std::vector<int>> TopologicalOrder(const Nodes& nodes, Producers producers) {
  enum class State : uint8_t { kUnseen, kOnPath, kPlaced };
  std::vector<State> states(nodes.size(), State::kUnseen);
  std::vector<int> order;
  std::vector<int> path;
  for (int start = 0; start < nodes.size(); ++start) {
    if (states[start] == State::kUnseen) path.push_back(start);
    while (!path.empty()) {
      const int node = path.back();
      if (producers[node].empty()) {
        states[node] = State::kPlaced;
        order.push_back(node);
        path.pop_back();
        continue;
      }
      states[node] = State::kOnPath;
      const int producer = producers[node].back();
      producers[node].pop_back();
      if (states[producer] == State::kOnPath)
        return RefuseCycle(nodes, {std::ranges::find(path, producer), path.end()});
      if (states[producer] == State::kUnseen) path.push_back(producer);
    }
  }
  return order;
}

// Moves pointers alone, so views of the nodes' names stay valid.
void Reorder(const std::vector<int>& order, Nodes& nodes) {
  const std::vector<onnx::NodeProto*> written(nodes.pointer_begin(), nodes.pointer_end());
  std::ranges::transform(order, nodes.pointer_begin(), [&](int node) { return written[node]; });
}

// `given` has the inputs and weights. Returns the names, among `results` and those that the nodes
// read, that must come from an outer graph.
absl::StatusOr<Names> Sort(Nodes& nodes, const NameSet& given, const Names& results) {
  absl::flat_hash_map<std::string_view, int> producer_of;
  std::optional<std::string_view> repeated;
  for (int node = 0; node < nodes.size(); ++node) {
    for (const std::string& name : nodes[node].output()) {
      if (name.empty()) continue;
      if (given.contains(name) || !producer_of.emplace(name, node).second) repeated = name;
    }
  }
  Names outer;
  const auto note_if_outer = [&](std::string_view name) {
    if (!given.contains(name) && !producer_of.contains(name)) outer.push_back(name);
  };
  Producers producers(nodes.size());
  for (int node = 0; node < nodes.size(); ++node) {
    TENON_ASSIGN_OR_RETURN(const Names reads, ReadsOf(nodes[node]));
    for (const std::string_view name : reads) {
      note_if_outer(name);
      if (producer_of.contains(name)) producers[node].push_back(producer_of.at(name));
    }
  }
  std::ranges::for_each(results, note_if_outer);

  TENON_ASSIGN_OR_RETURN(const std::vector<int> order, TopologicalOrder(nodes, producers));
  if (std::ranges::is_sorted(order)) return outer;
  // Only the order could tell which of the two values a node means.
  if (repeated) {
    return InputError("the model's nodes are out of order, and it defines \"",
                      absl::Utf8SafeCHexEscape(*repeated), "\" twice");
  }
  Reorder(order, nodes);
  return outer;
}

absl::StatusOr<Names> SortGraph(onnx::GraphProto& graph) {
  NameSet given;
  for (const onnx::ValueInfoProto& input : graph.input()) given.insert(input.name());
  for (const onnx::TensorProto& weight : graph.initializer()) given.insert(weight.name());
  for (const onnx::SparseTensorProto& weight : graph.sparse_initializer())
    given.insert(weight.values().name());
  Names results;
  for (const onnx::ValueInfoProto& output : graph.output()) results.push_back(output.name());
  return Sort(*graph.mutable_node(), given, results);
}

}  // namespace

absl::Status SortNodes(onnx::ModelProto& model) {
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    const NameSet inputs(function.input().begin(), function.input().end());
    TENON_RETURN_IF_ERROR(
        Annotate(Sort(*function.mutable_node(), inputs, {}).status(),
                 absl::StrCat("function \"", absl::Utf8SafeCHexEscape(function.name()), "\"")));
  }
  return SortGraph(*model.mutable_graph()).status();
}

}  // namespace tenon::onnx_import
