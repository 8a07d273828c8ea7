#include "compiler/graph/kernel_shapes.h"

#include <string>
#include <string_view>
#include <utility>

#include "compiler/graph/walk.h"

namespace tenon::graph {
namespace {

// The call's origin and operator. An internal one is named for the operator that it comes from.
std::string Describe(const Node& call) {
  return call.origin.Before(call.op().internal ? call.op().short_name() : call.op().name);
}

}  // namespace

KernelShapes KernelShapes::Of(const Primitive& primitive) {
  KernelShapes kernel;
  for (const Expr& node : PostOrder(primitive.body)) {
    if (!node->Is<OpCall>()) {
      kernel.shapes[node.get()] = SymbolicType::Of(node->type.tensor).shape;
      continue;
    }
    std::vector<SymbolicType> arguments;
    for (const Expr& operand : node->operands) {
      arguments.push_back({operand->dtype(), kernel.shapes.at(operand.get())});
    }
    // The rule passed when the call was made, on the same constants.
    std::vector<Requirement> requirements;
    te::Exprs shape = node->op().infer({arguments, node->attributes(), requirements})->shape;
    for (te::Expr& extent : shape) {
      if (extent->operands.empty()) continue;
      extent = kernel.derived.emplace_back(loop::Variable("m"), extent).variable;
    }
    kernel.shapes[node.get()] = std::move(shape);
    for (const auto& [condition, message] : requirements) {
      kernel.requirements.push_back({condition, absl::StrCat(Describe(*node), ": ", message)});
    }
  }
  return kernel;
}

}  // namespace tenon::graph
