// The model gives the tensor at the end of each layer. The reference gives the matching tensor t,
// and goes on from  where(switch, given, t).  With the switch off, its tensors show the error that
// has built up. With it on, each is what one layer should make of the model's own tensors, and so
// shows the error which that layer adds.

#include "compiler/driver/probes/probes.h"

#include <map>
#include <unordered_map>
#include <utility>

#include "base/formats/probe_ports.h"
#include "base/status.h"
#include "compiler/driver/probes/layers.h"
#include "compiler/driver/probes/match.h"
#include "compiler/graph/walk.h"

namespace tenon::probes {
namespace {

using graph::Expr;
using graph::Exprs;
using ops::Built;

// To store halves could round them where the model does not.
DType DTypeOfPort(const Expr& tensor) { return tensor->dtype() == kFloat64 ? kFloat64 : kFloat32; }

// The numbers that a tensor would have without its own rounding. Integers that start at 0 stand in
// for a ReLU.
Built Unrounded(const Expr& integers, const Quantization& quantization) {
  if (!integers->Calls("quantize")) return quantization.Reals(integers);
  const ops::Builder build(integers->origin);
  Built reals = build("multiply", {build.Cast(integers->operands[0], kFloat32),
                                   ops::Scalar(kFloat32, quantization.scale)});
  return quantization.Range().first == 0 ? build("nn.relu", {reals}) : reals;
}

class Reference {
 public:
  explicit Reference(Outline outline) : outline_(std::move(outline)) {}

  const Outline& outline() const { return outline_; }

  // Several layers may end at one tensor. Each then goes on from the one before.
  void Probe(size_t layer, const Expr& own, const Expr& subjects) {
    layers_[own].push_back(layer);
    given_[layer] = graph::MakeVariable(ProbePort(layer), {DTypeOfPort(subjects), own->shape()});
  }

  absl::StatusOr<graph::Imported> Finish(bool has_results) && {
    TENON_ASSIGN_OR_RETURN(auto results, outline_.Results());
    if (!has_results) results.clear();
    Exprs roots;
    for (const auto& [name, result] : results) roots.push_back(result);
    for (const auto& [own, layers] : layers_) roots.push_back(own);
    const auto rewrite = [&](const Expr& original, Exprs operands) -> Built {
      TENON_ASSIGN_OR_RETURN(Expr value, WithOperands(original, std::move(operands)));
      if (outline_.QuantizationOf(original)) integers_[original] = value;
      TENON_ASSIGN_OR_RETURN(value, WithoutInnerRounding(original, value));
      return layers_.contains(original) ? Switched(original, value) : value;
    };
    TENON_ASSIGN_OR_RETURN(const Expr rewritten, graph::Rewrite(graph::MakeTuple(roots), rewrite));
    for (size_t i = 0; i < results.size(); ++i) results[i].second = rewritten->operands[i];
    Exprs parameters = {switch_};
    for (const auto& [layer, given] : given_) {
      parameters.push_back(given);
      results.emplace_back(ProbePort(layer), computed_.at(layer));
    }
    return std::move(outline_).With(results, parameters);
  }

 private:
  // A tensor that is quantised and dequantised within a layer counts towards that layer's error.
  Built WithoutInnerRounding(const Expr& original, const Expr& value) const {
    const Outline::Node* const node = outline_.ProducerOf(original);
    if (node == nullptr || node->role != Outline::Node::Role::kConversion ||
        node->inputs.size() < 2 || !value->dtype().is_float() ||
        !integers_.contains(node->inputs[0]) || layers_.contains(node->inputs[0]))
      return value;
    const ops::Builder build(original->origin);
    const Built unrounded =
        Unrounded(integers_.at(node->inputs[0]), outline_.QuantizationOf(node->inputs[0]).value());
    return build("where", {switch_, build.Cast(unrounded, value->dtype()), value});
  }

  Built Switched(const Expr& original, const Expr& value) {
    const ops::Builder build(original->origin);
    const std::optional<Quantization> quantization = outline_.QuantizationOf(original);
    Built reals = quantization ? quantization->Reals(value) : value;
    Built computed =
        quantization ? build("where", {switch_, Unrounded(value, *quantization), reals}) : value;
    const DType dtype = quantization ? kFloat32 : value->dtype();
    for (const size_t layer : layers_.at(original)) {
      TENON_ASSIGN_OR_RETURN(computed_[layer], build.Cast(computed, DTypeOfPort(value)));
      computed = reals = build("where", {switch_, build.Cast(given_.at(layer), dtype), reals});
    }
    return quantization ? quantization->Integers(reals) : reals;
  }

  Outline outline_;
  const Expr switch_ = graph::MakeVariable(ProbeSwitchPort(), {kBool, {}});
  std::unordered_map<Expr, std::vector<size_t>> layers_;  // By the reference's own tensor.
  std::map<size_t, Expr> given_;                          // These two are by layer.
  std::map<size_t, Expr> computed_;
  std::unordered_map<Expr, Expr> integers_;  // What each quantised tensor has become.
};

}  // namespace

absl::StatusOr<graph::Imported> WithProbes(graph::Imported model, const v1::Probing& probing,
                                           v1::CompileResult& result) {
  TENON_ASSIGN_OR_RETURN(Outline outline, Outline::Of(std::move(model)));
  TENON_ASSIGN_OR_RETURN(auto results, outline.Results());
  if (!probing.within().empty()) results.clear();
  for (const auto& [tensor, description] : LayersOf(outline, probing)) {
    const size_t layer = result.probes_size();
    *result.add_probes() = description;
    const std::optional<Quantization> quantization = outline.QuantizationOf(tensor);
    TENON_ASSIGN_OR_RETURN(
        Expr reals, quantization ? quantization->Reals(tensor)
                                 : ops::Builder(tensor->origin).Cast(tensor, DTypeOfPort(tensor)));
    results.emplace_back(ProbePort(layer), std::move(reals));
    if (!quantization) continue;
    const auto [least, most] = quantization->Range();
    results.emplace_back(ProbeRangePort(layer),
                         graph::MakeLiteral(Tensor::FromDoubles(
                             {kFloat64, {3}}, std::vector{least, most, quantization->scale})));
  }
  if (result.probes().empty())
    return Unsupported("the model has no layer of floats outside its branches and loops");
  for (const Outline::Node& node : outline.nodes()) {
    if (node.role != Outline::Node::Role::kInput && !outline.OwnOutputs(node).empty())
      result.add_nodes(node.name);
  }
  return std::move(outline).With(results);
}

absl::StatusOr<graph::Imported> WithProbesOf(graph::Imported subject, graph::Imported reference,
                                             const v1::Probing& probing) {
  TENON_ASSIGN_OR_RETURN(const Outline model, Outline::Of(std::move(subject)));
  TENON_ASSIGN_OR_RETURN(Outline outline, Outline::Of(std::move(reference)));
  Reference other(std::move(outline));
  const std::unordered_map<Expr, Expr> matches = MatchTensors(model, other.outline());
  const std::vector<Layer> layers = LayersOf(model, probing);
  bool has_match = false;
  for (size_t i = 0; i < layers.size(); ++i) {
    const auto match = matches.find(layers[i].tensor);
    if (match == matches.end()) continue;
    other.Probe(i, match->second, layers[i].tensor);
    has_match = true;
  }
  if (!has_match) return InputError("the two models have no tensor in common");
  return std::move(other).Finish(/*has_results=*/probing.within().empty());
}

}  // namespace tenon::probes
