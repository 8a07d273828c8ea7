#include "compiler/bytecode/shape_rule.h"

#include <cstdint>
#include <initializer_list>
#include <span>
#include <unordered_map>

#include "absl/log/check.h"
#include "absl/log/log.h"
#include "compiler/graph/kernel_shapes.h"
#include "tenon/v1/bytecode.pb.h"

namespace tenon::bytecode {
namespace {

using loop::BinaryOp;
using loop::Expr;
using loop::ExprKind;
using Rule = v1::ShapeRule;

// Writes expressions as terms, each node once. The expressions must outlive it.
class TermWriter {
 public:
  explicit TermWriter(Rule& rule) : rule_(rule) {}

  void Define(const Expr& variable, uint32_t term) { terms_[variable.get()] = term; }

  uint32_t TermOf(const Expr& expr) {
    if (const auto known = terms_.find(expr.get()); known != terms_.end()) return known->second;
    const uint32_t term = Write(expr);
    Define(expr, term);
    return term;
  }

  uint32_t Add(Rule::Operation operation, std::initializer_list<uint32_t> operands,
               int64_t value = 0) {
    Rule::Term& term = *rule_.add_terms();
    term.set_operation(operation);
    term.mutable_operands()->Assign(operands.begin(), operands.end());
    term.set_value(value);
    return rule_.terms_size() - 1;
  }

 private:
  uint32_t Write(const Expr& expr) {
    if (expr->kind == ExprKind::kInt) return Add(Rule::OPERATION_CONSTANT, {}, expr->integer);
    CHECK(expr->kind == ExprKind::kBinary || expr->kind == ExprKind::kSelect);
    const uint32_t a = TermOf(expr->operands[0]);
    const uint32_t b = TermOf(expr->operands[1]);
    if (expr->kind == ExprKind::kBinary) return WriteBinary(expr->op, a, b);
    return Add(Rule::OPERATION_SELECT, {a, b, TermOf(expr->operands[2])});
  }

  uint32_t WriteBinary(BinaryOp op, uint32_t a, uint32_t b) {
    switch (op) {
      case BinaryOp::kAdd:
        return Add(Rule::OPERATION_ADD, {a, b});
      case BinaryOp::kSub:
        return Add(Rule::OPERATION_SUBTRACT, {a, b});
      case BinaryOp::kMul:
        return Add(Rule::OPERATION_MULTIPLY, {a, b});
      case BinaryOp::kFloorDiv:
        return Add(Rule::OPERATION_FLOOR_DIVIDE, {a, b});
      case BinaryOp::kFloorMod:
        return Add(Rule::OPERATION_FLOOR_MOD, {a, b});
      case BinaryOp::kMin:
      case BinaryOp::kAnd:
        return Add(Rule::OPERATION_MIN, {a, b});
      case BinaryOp::kMax:
      case BinaryOp::kOr:
        return Add(Rule::OPERATION_MAX, {a, b});
      case BinaryOp::kEq:
        return Add(Rule::OPERATION_EQUAL, {a, b});
      case BinaryOp::kNe:
        return Negate(Add(Rule::OPERATION_EQUAL, {a, b}));
      case BinaryOp::kLt:
        return Add(Rule::OPERATION_LESS, {a, b});
      case BinaryOp::kLe:
        return Negate(Add(Rule::OPERATION_LESS, {b, a}));
      default:
        break;
    }
    LOG(FATAL) << "a type rule uses arithmetic that the runner lacks";
  }

  uint32_t Negate(uint32_t truth) {
    return Add(Rule::OPERATION_EQUAL, {truth, Add(Rule::OPERATION_CONSTANT, {})});
  }

  Rule& rule_;
  std::unordered_map<const loop::ExprNode*, uint32_t> terms_;
};

}  // namespace

Rule ShapeRuleOf(const graph::Primitive& primitive) {
  const auto kernel = graph::KernelShapes::Of(primitive);
  const user_kernel::InputShapes inputs{
      .extents = kernel.given, .sizes = kernel.derived, .requirements = kernel.requirements};
  return ShapeRuleOf(inputs, kernel.shapes.at(primitive.body.get()), /*with_checks=*/true);
}

Rule ShapeRuleOf(const user_kernel::InputShapes& inputs, const loop::Exprs& shape,
                 bool with_checks) {
  Rule rule;
  TermWriter writer(rule);
  for (uint32_t argument = 0; argument < inputs.extents.size(); ++argument) {
    const loop::Exprs& extents = inputs.extents[argument];
    for (uint32_t axis = 0; axis < extents.size(); ++axis) {
      if (loop::AsInt(extents[axis])) continue;
      writer.Define(extents[axis], writer.Add(Rule::OPERATION_EXTENT, {argument, axis}));
    }
  }
  for (const auto& [variable, value] : inputs.sizes) writer.Define(variable, writer.TermOf(value));
  for (const auto& [condition, message] :
       std::span(inputs.requirements).first(with_checks ? inputs.requirements.size() : 0)) {
    Rule::Check& check = *rule.add_checks();
    check.set_condition(writer.TermOf(condition));
    check.set_message(message);
  }
  for (const Expr& extent : shape) rule.add_shape(writer.TermOf(extent));
  return rule;
}

}  // namespace tenon::bytecode
