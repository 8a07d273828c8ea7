#include "compiler/graph/expr.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace tenon::graph {
namespace {

constexpr std::string_view kAttributeKinds[] = {"an integer", "a real number", "a flag", "a string",
                                                "a list of integers"};

Expr Make(Node::Payload payload, Exprs operands, Type type, std::string origin = "") {
  return std::make_shared<Node>(std::move(payload), std::move(operands), std::move(type),
                                std::move(origin));
}

std::vector<Type> TypesOf(const Exprs& exprs) {
  std::vector<Type> types;
  types.reserve(exprs.size());
  for (const Expr& expr : exprs) types.push_back(expr->type);
  return types;
}

std::vector<TensorType> TensorTypesOf(const Exprs& exprs) {
  std::vector<TensorType> types;
  types.reserve(exprs.size());
  for (const Expr& expr : exprs) types.push_back(expr->type.tensor);
  return types;
}

// Checks the given attributes against the operator's, and adds the defaults.
absl::Status CompleteAttributes(const Op& op, Attributes& attributes) {
  for (const auto& [name, value] : attributes) {
    const auto spec = std::ranges::find(op.attributes, name, &AttributeSpec::name);
    if (spec == op.attributes.end()) return InputError("it has no attribute \"", name, "\"");
    if (value.index() != spec->initial.index()) {
      return InputError("the attribute ", name, " must be ", kAttributeKinds[spec->initial.index()],
                        ", and is ", kAttributeKinds[value.index()]);
    }
  }
  for (const AttributeSpec& spec : op.attributes) {
    if (attributes.emplace(spec.name, spec.initial).second && spec.required) {
      return InputError("the attribute ", spec.name, " is missing");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorType> InferType(const Op& op, const Exprs& arguments, Attributes& attributes) {
  if (op.arity == Op::kVariadic ? arguments.empty() : op.arity != std::ssize(arguments)) {
    return InputError("it takes ", op.arity == Op::kVariadic ? "1 or more" : absl::StrCat(op.arity),
                      " arguments, and has ", arguments.size());
  }
  for (const Expr& argument : arguments) {
    if (argument->type.kind != Type::Kind::kTensor) return InputError("an argument is no tensor");
  }
  TENON_RETURN_IF_ERROR(CompleteAttributes(op, attributes));
  TENON_ASSIGN_OR_RETURN(TensorType type, op.infer({TensorTypesOf(arguments), attributes}));
  TENON_RETURN_IF_ERROR(Validate(type));
  return type;
}

}  // namespace

Node::~Node() {
  // Takes over the operands of each node that is about to die, so that a chain unwinds in a loop.
  while (!operands.empty()) {
    const Expr last = std::move(operands.back());
    operands.pop_back();
    if (last.use_count() > 1) continue;
    std::ranges::move(last->operands, std::back_inserter(operands));
    last->operands.clear();
  }
}

bool Node::Calls(std::string_view op) const {
  const auto* call = As<OpCall>();
  return call != nullptr && call->op->name == op;
}

Expr MakeVariable(std::string name, TensorType type) {
  return Make(Variable{std::move(name)}, {}, {.tensor = std::move(type)});
}

Expr MakeLiteral(Tensor value) {
  Type type{.tensor = value.type()};
  return Make(Literal{std::move(value)}, {}, std::move(type));
}

Expr MakeWeight(TensorType type, BlobId blob) {
  return Make(Weight{std::move(blob)}, {}, {.tensor = std::move(type)});
}

Expr MakeTuple(Exprs fields) {
  Type type{.kind = Type::Kind::kTuple, .parts = TypesOf(fields)};
  return Make(Tuple{}, std::move(fields), std::move(type));
}

Expr MakeFunction(Function function) {
  Type type{.kind = Type::Kind::kFunction, .parts = TypesOf(function.parameters)};
  type.parts.push_back(function.body->type);
  return Make(std::move(function), {}, std::move(type));
}

absl::StatusOr<Expr> MakeOpCall(const Op& op, Exprs arguments, Attributes attributes,
                                std::string origin) {
  absl::StatusOr<TensorType> type = InferType(op, arguments, attributes);
  if (!type.ok()) {
    const std::string call =
        absl::StrCat(op.name, "(", absl::StrJoin(TensorTypesOf(arguments), ", "), ")");
    return Annotate(Annotate(type.status(), call), origin);
  }
  return Make(OpCall{&op, std::move(attributes)}, std::move(arguments),
              {.tensor = *std::move(type)}, std::move(origin));
}

absl::StatusOr<Expr> MakeCall(Expr function, const Exprs& arguments) {
  if (function->type.kind != Type::Kind::kFunction) return InputError("only a function is called");
  std::vector<Type> parameters = function->type.parts;
  Type result = std::move(parameters.back());
  parameters.pop_back();
  if (parameters != TypesOf(arguments)) {
    return InputError("a call's arguments differ in type from its function's parameters");
  }
  Exprs operands = {std::move(function)};
  operands.insert(operands.end(), arguments.begin(), arguments.end());
  return Make(Call{}, std::move(operands), std::move(result));
}

absl::StatusOr<Expr> MakeProjection(Expr tuple, int64_t field) {
  if (tuple->type.kind != Type::Kind::kTuple || field >= std::ssize(tuple->type.parts)) {
    return InputError("field ", field, " is taken of a value that has no such field");
  }
  Type type = tuple->type.parts[field];
  return Make(Projection{field}, {std::move(tuple)}, std::move(type));
}

absl::StatusOr<Expr> WithOperands(const Expr& original, Exprs operands) {
  if (operands == original->operands) return original;
  if (const auto* call = original->As<OpCall>()) {
    return MakeOpCall(*call->op, std::move(operands), call->attributes, original->origin);
  }
  if (const auto* projection = original->As<Projection>()) {
    return MakeProjection(operands[0], projection->field);
  }
  if (original->As<Call>() != nullptr) {
    return MakeCall(operands[0], {operands.begin() + 1, operands.end()});
  }
  return MakeTuple(std::move(operands));
}

Exprs Outputs(const Function& function) {
  return function.body->As<Tuple>() != nullptr ? function.body->operands : Exprs{function.body};
}

TypeQuery TypeQueryOf(const Expr& op_call) {
  return {TensorTypesOf(op_call->operands), op_call->attributes()};
}

te::Tensor ComputeOf(const Expr& op_call, te::Tensors arguments, int64_t check) {
  const std::string_view name = op_call->op().name;
  return op_call->op().compute({.arguments = std::move(arguments),
                                .attributes = op_call->attributes(),
                                .name = std::string(name.substr(name.find('.') + 1)),
                                .dtype = op_call->dtype(),
                                .shape = te::ToExprs(op_call->shape()),
                                .check = check});
}

}  // namespace tenon::graph
