// A tensor is matched by its name, and otherwise by structure: it is the result of the same
// operator on matching inputs. Both allow for what a quantiser does to a model, as from
//
//   Conv -> a -> Relu -> b -> ...        to        Conv -> b -> Quantize -> q -> Dequantize -> ...
//
// where the second model's b is the first's a, in spite of its name, and its q is the first's b.

#include "compiler/driver/probes/match.h"

#include <algorithm>
#include <string_view>
#include <unordered_set>
#include <utility>

namespace tenon::probes {
namespace {

using graph::Expr;
using graph::Exprs;
using Node = graph::SourceNode;
using Role = Node::Role;

// Siblings, such as the products for queries and for keys, differ within so many nodes.
constexpr int kLookahead = 6;
// Bounds that search in a graph whose tensors have many readers.
constexpr int kMostComparisons = 2000;

// A node that reads a tensor, directly or after conversions.
struct Reading {
  const Node* node;
  int64_t position;  // Among its inputs that vary.
};

std::vector<Reading> ReadingsOf(const Outline& model, const Expr& tensor) {
  std::vector<Reading> readings;
  Exprs forms = {tensor};
  for (size_t i = 0; i < forms.size(); ++i) {
    for (const Node* reader : model.ReadersOf(forms[i])) {
      const Exprs inputs = model.VaryingInputs(*reader);
      const int64_t position = std::ranges::find(inputs, forms[i]) - inputs.begin();
      if (reader->role != Role::kConversion) {
        readings.push_back({reader, position});
      } else if (position == 0) {
        forms.push_back(model.OwnOutputs(*reader)[0]);
      }
    }
  }
  return readings;
}

class Matcher {
 public:
  Matcher(const Outline& model, const Outline& other) : model_(model), other_(other) {
    for (const Node& node : other.nodes()) {
      for (const graph::SourceTensor& output : node.outputs) {
        if (other.Find(output.value) != nullptr) by_name_.emplace(output.name, output.value);
      }
    }
  }

  std::unordered_map<Expr, Expr> Run() && {
    for (size_t i = 0; i < model_.nodes().size(); ++i) {
      const Node& node = model_.nodes()[i];
      const Exprs outputs = model_.OwnOutputs(node);
      for (size_t output = 0; output < outputs.size(); ++output) {
        Expr match = ByName(node, outputs[output]);
        if (match == nullptr) match = ByStructure(i, output);
        if (match != nullptr && match->shape() == outputs[output]->shape())
          Note(node, outputs[output], match);
      }
    }
    std::erase_if(matches_, [&](const auto& pair) {
      return unscaled_.contains(pair.first) ||
             !(pair.second->dtype().is_float() || other_.QuantizationOf(pair.second));
    });
    return std::move(matches_);
  }

 private:
  Expr MatchOf(const Expr& tensor) const {
    return matches_.contains(tensor) ? matches_.at(tensor) : nullptr;
  }

  Expr ByName(const Node& node, const Expr& tensor) const {
    const graph::SourceTensor& named = *model_.Find(tensor);
    auto found = by_name_.find(named.name);
    if (found == by_name_.end()) found = by_name_.find(named.stem);
    if (found == by_name_.end() || found->second->shape() != tensor->shape()) return nullptr;
    const Node& theirs = *other_.ProducerOf(found->second);
    const bool awaits_clamp = theirs.role == Role::kClamp && node.role != Role::kClamp &&
                              node.role != Role::kConversion && !model_.QuantizationOf(tensor);
    const Exprs inputs = other_.VaryingInputs(theirs);
    return awaits_clamp && !inputs.empty() ? inputs[0] : found->second;
  }

  Expr ByStructure(size_t position, size_t output) {
    const Node& node = model_.nodes()[position];
    if (node.role == Role::kInput) {
      const bool has_peer =
          position < other_.nodes().size() && other_.nodes()[position].role == Role::kInput;
      return has_peer ? other_.nodes()[position].outputs[0].value : nullptr;
    }
    const Exprs inputs = model_.VaryingInputs(node);
    if (inputs.empty()) return nullptr;
    if (node.role == Role::kConversion) return output == 0 ? MatchOf(inputs[0]) : nullptr;
    if (const Expr sums = UnscaledInput(node); sums && node.role == Role::kScale)
      return MatchOf(sums);
    const Node* const peer = PeerOf(node, inputs);
    const Exprs theirs = peer == nullptr ? Exprs() : other_.OwnOutputs(*peer);
    return output < theirs.size() ? theirs[output] : nullptr;
  }

  Expr UnscaledInput(const Node& node) const {
    const auto sums =
        std::ranges::find_if(node.inputs, [&](const Expr& x) { return unscaled_.contains(x); });
    return sums == node.inputs.end() ? nullptr : *sums;
  }

  // Of the other model's nodes that do the same to a matching input, the one that is most alike.
  const Node* PeerOf(const Node& node, const Exprs& inputs) {
    if (peers_.contains(&node)) return peers_.at(&node);
    const auto first =
        std::ranges::find_if(inputs, [&](const Expr& x) { return matches_.contains(x); });
    if (first == inputs.end()) return nullptr;
    const Node* best = nullptr;
    int most = 0;
    for (const auto& [candidate, position] : ReadingsOf(other_, MatchOf(*first))) {
      if (taken_.contains(candidate)) continue;
      int budget = kMostComparisons;
      const int likeness = Likeness(node, *candidate, kLookahead, budget);
      const int score =
          likeness == 0 ? 0 : likeness + (candidate->name == node.name ? kLookahead : 0);
      if (score > most) std::tie(best, most) = std::pair(candidate, score);
    }
    if (best != nullptr) taken_.insert(best);
    return peers_[&node] = best;
  }

  // The length of the longest way from both nodes on which the operators and shapes agree.
  int Likeness(const Node& ours, const Node& theirs, int depth, int& budget) const {
    Expr tensor = model_.OwnOutputs(ours)[0];
    const Expr peer = other_.OwnOutputs(theirs)[0];
    if (--budget < 0 || ours.op != theirs.op || tensor->shape() != peer->shape()) return 0;
    std::vector<Reading> readings = ReadingsOf(model_, tensor);
    if (ours.role == Role::kIntegerProduct && readings.size() == 1) {
      tensor = model_.OwnOutputs(*readings[0].node)[0];
      readings = ReadingsOf(model_, tensor);
    }
    int longest = 0;
    for (const Reading& next : depth > 1 ? readings : std::vector<Reading>()) {
      for (const Reading& other : ReadingsOf(other_, PastFolded(tensor, peer, true))) {
        if (next.position != other.position) continue;
        longest = std::max(longest, Likeness(*next.node, *other.node, depth - 1, budget));
      }
    }
    return 1 + longest;
  }

  // `match`, after the operators that only the other model applies to it.
  Expr PastFolded(const Expr& tensor, Expr match, bool is_clamped) const {
    const std::vector<Reading> ours = ReadingsOf(model_, tensor);
    while (other_.ReadersOf(match).size() == 1) {
      const Node& next = *other_.ReadersOf(match)[0];
      const auto is_alike = [&](const Reading& reading) { return reading.node->op == next.op; };
      if (!(next.role == Role::kNormalization || (next.role == Role::kClamp && is_clamped)) ||
          std::ranges::any_of(ours, is_alike))
        break;
      match = other_.OwnOutputs(next)[0];
    }
    return match;
  }

  void Note(const Node& node, const Expr& tensor, const Expr& match) {
    matches_[tensor] = PastFolded(tensor, match, model_.QuantizationOf(tensor).has_value());
    if (const Node* const peer = other_.ProducerOf(match); peer->op == node.op) taken_.insert(peer);
    const bool converts_sums = node.role == Role::kConversion && UnscaledInput(node) != nullptr;
    if ((node.role == Role::kIntegerProduct || converts_sums) &&
        other_.ProducerOf(match)->role != node.role)
      unscaled_.insert(tensor);
  }

  const Outline& model_;
  const Outline& other_;
  std::unordered_map<std::string_view, Expr> by_name_;  // The other model's.
  std::unordered_map<Expr, Expr> matches_;
  std::unordered_map<const Node*, const Node*> peers_;
  std::unordered_set<const Node*> taken_;  // The other model's nodes that have a peer.
  std::unordered_set<Expr> unscaled_;      // Sums of integers, which are yet to get their scale.
};

}  // namespace

std::unordered_map<Expr, Expr> MatchTensors(const Outline& model, const Outline& other) {
  return Matcher(model, other).Run();
}

}  // namespace tenon::probes
