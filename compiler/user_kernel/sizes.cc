#include "compiler/user_kernel/sizes.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/status.h"
#include "compiler/graph/loop_function.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/text.h"
#include "compiler/loop/walk.h"

namespace tenon::user_kernel {
namespace {

using loop::BinaryOp;
using loop::Expr;
using loop::ExprKind;
using loop::Exprs;

// The one of `unknown` that `declared == actual` decides. Absent if there is none.
std::optional<loop::Definition> Solve(const Expr& declared, const Expr& actual,
                                      const Exprs& unknown) {
  for (const auto& [size, factor] : loop::LinearForm::Of(declared).terms) {
    if (size->kind != ExprKind::kVariable || !UsesAny(size, unknown)) continue;
    const Expr rest = loop::Simplifier().Simplify(declared - size * factor);
    if (!UsesAny(rest, unknown)) return loop::Definition{size, FloorDiv(actual - rest, factor)};
  }
  return std::nullopt;
}

}  // namespace

bool IsSizeArithmetic(const Expr& expr, const Exprs& sizes) {
  return !Any(expr, [&](const Expr& node) {
    if (node->dtype != loop::kIndex && node->dtype != kBool) return true;
    if (node->kind == ExprKind::kVariable) return !UsesAny(node, sizes);
    if (node->kind != ExprKind::kBinary)
      return node->kind != ExprKind::kInt && node->kind != ExprKind::kSelect;
    if (node->op == BinaryOp::kAnd || node->op == BinaryOp::kOr) return node->dtype != kBool;
    return node->op == BinaryOp::kDiv || node->op == BinaryOp::kMod || node->op > BinaryOp::kLe;
  });
}

InputShapes InputShapes::Of(std::span<const loop::Buffer> inputs, const Exprs& sizes) {
  InputShapes shapes;
  for (const loop::Buffer& input : inputs) {
    for (Expr& extent : shapes.extents.emplace_back(input->shape)) {
      if (!AsInt(extent)) extent = loop::Variable("extent");
    }
  }
  const auto for_each_open_extent = [&](const auto& visit) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (size_t axis = 0; axis < inputs[i]->shape.size(); ++axis) {
        const Expr& actual = shapes.extents[i][axis];
        if (!AsInt(actual)) visit(inputs[i], axis, inputs[i]->shape[axis], actual);
      }
    }
  };

  Exprs unknown = sizes;
  std::string sources;
  for (size_t before = 0; before != unknown.size();) {
    before = unknown.size();
    for_each_open_extent(
        [&](const loop::Buffer& input, size_t axis, const Expr& declared, const Expr& actual) {
          const std::optional<loop::Definition> size = Solve(declared, actual, unknown);
          if (!size) return;
          shapes.sizes.push_back(*size);
          std::erase_if(unknown, [&](const Expr& each) { return each.Is(size->variable); });
          absl::StrAppend(&sources, "; ", size->variable->name, " comes from axis ", axis, " of ",
                          input->name);
        });
  }
  for_each_open_extent(
      [&](const loop::Buffer& input, size_t axis, const Expr& declared, const Expr& actual) {
        shapes.requirements.push_back(
            {Eq(declared, actual),
             absl::StrCat("axis ", axis, " of ", input->name, " must have the extent ",
                          ToBriefText(declared), sources)});
      });
  for (const auto& [size, value] : shapes.sizes) {
    shapes.requirements.push_back(
        {Le(0, size), absl::StrCat(size->name, " would be negative", sources)});
  }
  return shapes;
}

absl::StatusOr<Sizes> BindSizes(const loop::Function& signature, const graph::GivenInputs& given) {
  const std::vector<std::string> names = graph::PortNames(signature.parameters);
  std::vector<graph::DeclaredInput> declared;
  for (const loop::Buffer& input : signature.parameters) {
    declared.push_back({.name = names[declared.size()],
                        .dtype = input->dtype,
                        .shape = graph::TypeOf(input).shape});
  }
  TENON_ASSIGN_OR_RETURN(const auto bound, BindInputs(declared, {.inputs = given.inputs}));

  // The inputs whose shapes are given, in terms of the sizes that are not.
  Sizes sizes;
  Exprs variables;
  Exprs values;
  for (const Expr& size : signature.sizes) {
    if (!given.dimensions.contains(size->name)) continue;
    variables.push_back(size);
    values.emplace_back(sizes[size->name] = given.dimensions.at(size->name));
  }
  std::vector<loop::Buffer> known;
  std::vector<Shape> actual;
  for (size_t i = 0; i < bound.size(); ++i) {
    if (IsOpen(bound[i].type)) continue;
    Exprs shape = signature.parameters[i]->shape;
    for (Expr& extent : shape) extent = Substitute(extent, variables, values);
    known.push_back(MakeBuffer(names[i], bound[i].type.dtype, shape));
    actual.push_back(bound[i].type.shape);
  }

  const InputShapes shapes = InputShapes::Of(known, signature.sizes);
  for (size_t i = 0; i < known.size(); ++i) {
    variables.insert(variables.end(), shapes.extents[i].begin(), shapes.extents[i].end());
    values.insert(values.end(), actual[i].begin(), actual[i].end());
  }
  for (const auto& [size, value] : shapes.sizes) {
    values.push_back(Substitute(value, variables, values));
    variables.push_back(size);
    if (const std::optional<int64_t> number = AsInt(values.back())) sizes[size->name] = *number;
  }
  for (const auto& [condition, message] : shapes.requirements) {
    if (AsInt(Substitute(condition, variables, values)) == 0) return InputError(message);
  }
  return sizes;
}

}  // namespace tenon::user_kernel
