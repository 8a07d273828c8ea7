#include "compiler/graph/kernel_shapes.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "compiler/graph/extent_variables.h"
#include "compiler/graph/walk.h"

namespace tenon::graph {
namespace {

// The call's origin and operator. An internal one is named for the operator that it comes from.
std::string Describe(const Node& call) {
  return call.origin.Before(call.op().internal ? call.op().short_name() : call.op().name);
}

class Builder {
 public:
  KernelShapes Run(const Primitive& primitive) && {
    for (const Expr& parameter : primitive.parameters) AddParameter(*parameter);
    for (const Expr& node : PostOrder(primitive.body)) {
      if (node->Is<OpCall>()) AddCall(*node);
      if (node->Is<Literal>()) kernel_.shapes[node.get()] = te::ToExprs(node->shape());
    }
    if (says_more_ || !kernel_.derived.empty()) {
      kernel_.description =
          absl::StrCat(absl::StrJoin(texts_, " "), "; typically ", absl::StrJoin(typical_, " "));
    }
    return std::move(kernel_);
  }

 private:
  void AddParameter(const Node& parameter) {
    te::Exprs& given = kernel_.given.emplace_back();
    for (const Extent& extent : parameter.extents()) {
      if (!extent.is_open() || !variables_.Knows(extent)) {
        given.push_back(ExprOf(extent));
        continue;
      }
      given.push_back(loop::Variable("same"));
      RequireSame(given.back(), extent, "an operator");
    }
    Record(parameter);
  }

  void AddCall(const Node& call) {
    std::vector<SymbolicType> arguments;
    for (const Expr& operand : call.operands)
      arguments.push_back({operand->dtype(), kernel_.shapes.at(operand.get())});
    // The rule passed when the call was made, on the same constants.
    std::vector<Requirement> requirements;
    const te::Exprs shape = call.op().infer({arguments, call.attributes(), requirements})->shape;
    for (const auto& [condition, message] : requirements)
      kernel_.requirements.push_back({condition, absl::StrCat(Describe(call), ": ", message)});
    const Extents extents = call.extents();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (variables_.Knows(extents[axis])) {
        RequireSame(shape[axis], extents[axis], Describe(call));
      } else {
        kernel_.derived.push_back({ExprOf(extents[axis]), shape[axis]});
      }
    }
    Record(call);
  }

  // The kernel's memory safety does not rest on what the types claim.
  void RequireSame(const te::Expr& found, const Extent& claimed, std::string_view user) {
    if (loop::Equal(found, ExprOf(claimed))) return;
    says_more_ = true;
    kernel_.requirements.push_back(
        {Eq(found, ExprOf(claimed)), absl::StrCat(user, ": two extents that must agree differ")});
  }

  te::Expr ExprOf(const Extent& extent) {
    const bool is_new = !variables_.Knows(extent);
    te::Expr expr = variables_.ExprOf(extent);
    says_more_ |= extent.is_open() && expr->integer != loop::kTypicalExtent;
    if (is_new) typical_.push_back(absl::StrCat(expr->name, "=", expr->integer));
    return expr;
  }

  void Record(const Node& node) {
    const te::Exprs& shape = kernel_.shapes[&node] = variables_.ExprsOf(node.extents());
    const auto name = [](std::string* text, const te::Expr& extent) {
      absl::StrAppend(text, loop::AsInt(extent) ? absl::StrCat(extent->integer) : extent->name);
    };
    texts_.push_back(absl::StrCat("(", absl::StrJoin(shape, ", ", name), ")"));
  }

  KernelShapes kernel_;
  ExtentVariables variables_;
  std::vector<std::string> texts_;
  std::vector<std::string> typical_;
  bool says_more_ = false;  // Than the graph text, in which each "?" is a symbol of its own.
};

}  // namespace

KernelShapes KernelShapes::Of(const Primitive& primitive) { return Builder().Run(primitive); }

}  // namespace tenon::graph
