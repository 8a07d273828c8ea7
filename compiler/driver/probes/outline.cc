#include "compiler/driver/probes/outline.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "compiler/driver/entry.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op.h"
#include "compiler/graph/scopes.h"
#include "compiler/graph/walk.h"
#include "compiler/passes/passes.h"

namespace tenon::probes {
namespace {

using graph::Expr;
using graph::Exprs;
using Role = graph::SourceNode::Role;

Role RoleOf(const graph::Op& op) {
  if (op.is_contraction()) return Role::kProduct;
  return op.role == graph::Role::kConvert ? Role::kConversion : Role::kOther;
}

absl::StatusOr<std::vector<graph::SourceNode>> CallsAsNodes(const Expr& main) {
  TENON_ASSIGN_OR_RETURN(const graph::Scopes scopes, graph::Scopes::Of(main));
  std::vector<graph::SourceNode> nodes;
  for (const Expr& call : scopes.Inside(*main).nodes) {
    if (!call->Is<graph::OpCall>() || !call->type.is_tensor()) continue;
    const std::string name = call->origin.ToString();
    nodes.push_back({.name = name,
                     .op = std::string(call->op().name),
                     .role = RoleOf(call->op()),
                     .inputs = call->operands,
                     .outputs = {{.name = name, .stem = name, .value = call}}});
  }
  return nodes;
}

}  // namespace

ops::Built Quantization::Reals(const Expr& integers) const {
  const ops::Builder build(integers->origin);
  const ops::Built centred =
      build("subtract", {build.Cast(integers, kFloat32), ops::Scalar(kFloat32, zero)});
  return build("multiply", {centred, ops::Scalar(kFloat32, scale)});
}

ops::Built Quantization::Integers(const ops::Built& reals) const {
  const ops::Builder build({});
  return build("quantize",
               {build("divide", {reals, ops::Scalar(kFloat32, scale)}), ops::Scalar(dtype, zero)});
}

std::pair<double, double> Quantization::Range() const {
  const double count = std::exp2(dtype.bits);
  const double least = dtype.is_signed() ? -count / 2 : 0;
  return {(least - zero) * scale, (least + count - 1 - zero) * scale};
}

absl::StatusOr<Outline> Outline::Of(graph::Imported model) {
  if (ReachedFromEntry(model.module).contains("main"))
    return Unsupported("the tensors within a main function that calls itself cannot be read");
  Outline outline(std::move(model));
  std::vector<Node> nodes = std::move(outline.model_.nodes);
  outline.main_ = outline.model_.module.main();
  if (nodes.empty()) {
    TENON_ASSIGN_OR_RETURN(outline.main_, passes::InlineLets(outline.main_));
    TENON_ASSIGN_OR_RETURN(nodes, CallsAsNodes(outline.main_));
  }
  for (const Expr& parameter : outline.main_->parameters()) {
    const std::string& name = parameter->As<graph::Variable>()->name;
    outline.nodes_.push_back({.name = name,
                              .role = Role::kInput,
                              .outputs = {{.name = name, .stem = name, .value = parameter}}});
  }
  std::ranges::move(nodes, std::back_inserter(outline.nodes_));
  outline.Index();
  return outline;
}

void Outline::Index() {
  Exprs values;
  for (const Node& node : nodes_) {
    for (const graph::SourceTensor& output : node.outputs) values.push_back(output.value);
  }
  const Expr all = graph::MakeTuple(std::move(values));
  const auto varying = VaryingNodes(PostOrder(all));
  for (const Node& node : nodes_) {
    const Exprs inputs = VaryingInputs(node);
    bool is_new = false;
    for (const graph::SourceTensor& output : node.outputs) {
      if (!varying.contains(output.value.get()) || !output.value->type.is_tensor()) continue;
      const auto [entry, added] = tensors_.try_emplace(output.value, &node, &output);
      if (!added) continue;
      is_new = true;
      const DType dtype = output.value->dtype();
      if (output.scale != nullptr && ScalarOf(output.scale) > 0) {
        entry->second.quantization = {dtype, *ScalarOf(output.scale), *ScalarOf(output.zero)};
      } else if (inputs.size() == 1 && inputs[0]->dtype() == dtype) {
        entry->second.quantization = QuantizationOf(inputs[0]);  // It only moves the integers.
      }
    }
    if (!is_new) continue;
    for (const Expr& input : inputs) tensors_.at(input).readers.push_back(&node);
  }
}

const Outline::Node* Outline::ProducerOf(const Expr& tensor) const {
  return tensors_.contains(tensor) ? tensors_.at(tensor).producer : nullptr;
}

const graph::SourceTensor* Outline::Find(const Expr& tensor) const {
  return tensors_.contains(tensor) ? tensors_.at(tensor).tensor : nullptr;
}

const std::vector<const Outline::Node*>& Outline::ReadersOf(const Expr& tensor) const {
  return tensors_.at(tensor).readers;
}

Exprs Outline::VaryingInputs(const Node& node) const {
  Exprs inputs;
  std::ranges::copy_if(node.inputs, std::back_inserter(inputs),
                       [&](const Expr& input) { return tensors_.contains(input); });
  return inputs;
}

Exprs Outline::OwnOutputs(const Node& node) const {
  Exprs outputs;
  for (const graph::SourceTensor& output : node.outputs) {
    if (Find(output.value) == &output) outputs.push_back(output.value);
  }
  return outputs;
}

std::optional<Quantization> Outline::QuantizationOf(const Expr& tensor) const {
  return tensors_.contains(tensor) ? tensors_.at(tensor).quantization : std::nullopt;
}

absl::StatusOr<std::vector<std::pair<std::string, Expr>>> Outline::Results() const {
  const Expr& body = main_->body();
  const std::vector<std::string>& names = main_->As<graph::Function>()->output_names;
  std::vector<std::pair<std::string, Expr>> results;
  for (size_t i = 0; i < (body->type.is_tuple() ? body->type.parts.size() : 1); ++i) {
    Expr result = body->Is<graph::Tuple>() ? body->operands[i] : body;
    if (body->type.is_tuple() && !body->Is<graph::Tuple>()) {
      TENON_ASSIGN_OR_RETURN(result, graph::MakeProjection(body, static_cast<int64_t>(i)));
    }
    results.emplace_back(names.empty() ? absl::StrCat("output", i) : names[i], std::move(result));
  }
  return results;
}

graph::Imported Outline::With(const std::vector<std::pair<std::string, Expr>>& results,
                              const Exprs& parameters) && {
  graph::Function function = *main_->As<graph::Function>();
  function.output_names.clear();
  function.result = {};
  Exprs fields;
  for (const auto& [name, result] : results) {
    function.output_names.push_back(name);
    fields.push_back(result);
  }
  Exprs all(main_->parameters().begin(), main_->parameters().end());
  all.insert(all.end(), parameters.begin(), parameters.end());
  if (!function.parameter_devices.empty()) function.parameter_devices.resize(all.size());
  model_.module.functions["main"] =
      MakeFunction(std::move(all), fields.size() == 1 ? fields[0] : MakeTuple(fields),
                   std::move(function), main_->origin);
  return std::move(model_);
}

}  // namespace tenon::probes
