#include "compiler/graph/op_call.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "compiler/graph/extent_variables.h"

namespace tenon::graph {
namespace {

absl::Status CheckCall(const Op& op, Exprs& arguments, Attributes& attributes) {
  if (op.arity == Op::kVariadic && arguments.size() == 1 && arguments[0]->Is<Tuple>()) {
    arguments = Exprs(arguments[0]->operands);
  }
  if (op.arity == Op::kVariadic ? arguments.empty() : op.arity != std::ssize(arguments)) {
    return InputError("it takes ", op.arity == Op::kVariadic ? "1 or more" : absl::StrCat(op.arity),
                      " arguments, and has ", arguments.size());
  }
  const auto given = attributes.find(op.list_or_count);
  const bool is_count = given != attributes.end() && std::holds_alternative<int64_t>(given->second);
  TENON_RETURN_IF_ERROR(Complete(op.attributes, attributes));
  if (is_count) given->second = int64_t{std::get<Ints>(given->second)[0]};
  return absl::OkStatus();
}

std::vector<SymbolicType> SymbolicTypesOf(const std::vector<Type>& tensors,
                                          ExtentVariables& variables) {
  std::vector<SymbolicType> types;
  types.reserve(tensors.size());
  for (const Type& type : tensors)
    types.push_back({type.tensor.dtype, variables.ExprsOf(type.extents())});
  return types;
}

absl::StatusOr<Type> TypeByRule(const OpCall& call, const std::vector<Type>& tensors) {
  ExtentVariables variables;
  std::vector<Requirement> requirements;
  TENON_ASSIGN_OR_RETURN(
      const SymbolicType type,
      call.op->infer({SymbolicTypesOf(tensors, variables), call.attributes, requirements}));
  TENON_RETURN_IF_ERROR(type.Validate());
  Extents extents;
  for (const te::Expr& extent : type.shape)
    extents.push_back(variables.ExtentOf(extent).value().AsNatural());
  Type result = Type::Of(type.dtype, extents);
  // Symbols may have cancelled, and left a constant that no tensor can have.
  for (Extent& extent : extents) extent = extent.constant().value_or(1);
  TENON_RETURN_IF_ERROR(Validate({type.dtype, ToShape(extents)}));
  return result;
}

absl::StatusOr<Type> TypeByExpansion(const OpCall& call, const std::vector<Type>& tensors) {
  Exprs arguments;
  for (const Type& type : tensors) arguments.push_back(MakeNode(Variable{"argument"}, {}, type));
  TENON_ASSIGN_OR_RETURN(const Expr expansion, call.op->expand(arguments, call.attributes, {}));
  return expansion->type;
}

}  // namespace

absl::StatusOr<Expr> MakeUntypedOpCall(const Op& op, Exprs arguments, Attributes attributes,
                                       const Origin& origin) {
  TENON_RETURN_IF_ERROR(origin.Blame(Annotate(CheckCall(op, arguments, attributes), op.name)));
  return MakeNode(OpCall{&op, std::move(attributes)}, std::move(arguments), {}, origin);
}

absl::StatusOr<Type> ResultType(const OpCall& call, const std::vector<Type>& arguments) {
  const Op& op = *call.op;
  const bool is_packed = op.arity == Op::kVariadic && arguments.size() == 1 &&
                         !arguments[0].parts.empty() && arguments[0].is_tuple();
  const std::vector<Type>& tensors = is_packed ? arguments[0].parts : arguments;
  for (const Type& argument : tensors) {
    if (!argument.is_tensor()) {
      return InputError(op.name, ": it takes tensors, and is given ", argument);
    }
  }
  absl::StatusOr<Type> type =
      op.expand ? TypeByExpansion(call, tensors) : TypeByRule(call, tensors);
  if (type.ok()) return type;
  const std::string given = absl::StrJoin(tensors, ", ", [](std::string* text, const Type& part) {
    absl::StrAppend(text, part.tensor);
  });
  return Annotate(type.status(), absl::StrCat(op.name, "(", given, ")"));
}

absl::StatusOr<Expr> MakeOpCall(const Op& op, Exprs arguments, Attributes attributes,
                                const Origin& origin) {
  TENON_RETURN_IF_ERROR(origin.Blame(Annotate(CheckCall(op, arguments, attributes), op.name)));
  OpCall call{&op, std::move(attributes)};
  absl::StatusOr<Type> type = ResultType(call, TypesOf(arguments));
  if (!type.ok()) return origin.Blame(type.status());
  const DeviceIndex device = DeviceOf(arguments);
  return MakeNode(std::move(call), std::move(arguments), *std::move(type), origin, device);
}

Exprs ArgumentsOf(const Op& op, Exprs operands) {
  if (op.arity != Op::kVariadic || !operands[0]->type.is_tuple()) return operands;
  const Expr& tuple = operands[0];
  if (tuple->Is<Tuple>()) return tuple->operands;
  Exprs fields(tuple->type.parts.size());
  for (int64_t i = 0; i < std::ssize(fields); ++i) {
    fields[i] = *MakeProjection(tuple, i, tuple->origin);
  }
  return fields;
}

bool TouchesOpenExtent(const Node& op_call) {
  // No rule makes an open extent out of constants.
  return std::ranges::any_of(op_call.operands,
                             [](const Expr& operand) { return HasOpenExtent(operand->type); });
}

bool TouchesEmptyTensor(const Node& op_call) {
  const auto is_empty = [](const Node& node) { return std::ranges::count(node.shape(), 0) > 0; };
  return is_empty(op_call) || std::ranges::any_of(DataOperands(op_call), [&](const Expr& each) {
           return is_empty(*each);
         });
}

std::span<const Expr> DataOperands(const Node& op_call) {
  return std::span(op_call.operands)
      .first(std::min(op_call.operands.size(), op_call.op().data_arguments));
}

bool MayStretch(const Node& call, const Node& operand) {
  if (!HasOpenExtent(operand.type)) return false;
  const Extents own = operand.extents();
  const Extents result = call.extents();
  return !std::equal(own.rbegin(), own.rend(), result.rbegin(),
                     [](const Extent& a, const Extent& b) { return !a.is_open() || a == b; });
}

int64_t IndexLimit(const Expr& op_call) {
  ExtentVariables variables;
  std::vector<Requirement> requirements;
  const te::Expr limit =
      op_call->op().index_limit({SymbolicTypesOf(TypesOf(op_call->operands), variables),
                                 op_call->attributes(), requirements});
  return loop::AsInt(limit).value_or(1);
}

te::Tensor ComputeOf(const Expr& op_call, te::Tensors arguments, te::Exprs shape, int64_t check,
                     bool widens) {
  return op_call->op().compute(
      {.arguments = std::move(arguments),
       .attributes = op_call->attributes(),
       .name = std::string(op_call->op().short_name()),
       .dtype = widens && op_call->dtype().is_half() ? kFloat32 : op_call->dtype(),
       .shape = std::move(shape),
       .check = check});
}

}  // namespace tenon::graph
