#include "compiler/graph/loop_function.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/log/check.h"
#include "base/status.h"
#include "compiler/loop/block.h"
#include "compiler/loop/equality.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/walk.h"

namespace tenon::graph {
namespace {

// The handles of the buffers. A store to a matched one is covered by its block's writes.
absl::flat_hash_set<const loop::ExprNode*> Written(const loop::Stmt& body) {
  absl::flat_hash_set<const loop::ExprNode*> written;
  ForEachStmt(body, [&](const loop::Stmt& statement) {
    if (statement->kind == loop::StmtKind::kStore) written.insert(statement->buffer->data.get());
    if (statement->kind != loop::StmtKind::kBlock) return;
    for (const loop::Region& region : statement->head->writes)
      written.insert(region.buffer->data.get());
  });
  return written;
}

absl::Status ValidateBody(const loop::Function& code, int input_count, bool is_foreign) {
  TENON_RETURN_IF_ERROR(Verify(code));
  const auto written = Written(code.body);
  for (int i = 0; i < std::ssize(code.parameters); ++i) {
    const loop::Buffer& parameter = code.parameters[i];
    const bool is_input = i < input_count;
    const bool is_empty = std::ranges::count(TypeOf(parameter).shape, 0) > 0;
    if (written.contains(parameter->data.get()) ? !is_input : is_input || is_empty || is_foreign)
      continue;
    return loop::Blame(
        parameter->origin,
        InputError(parameter->name, is_input ? " is an input of " : " is an output of ", code.name,
                   is_input ? ", and is written" : ", and is never written"));
  }
  return absl::OkStatus();
}

loop::Function WithBody(loop::Function function, const loop::Stmt& body) {
  if (body != nullptr) function.body = body;
  return function;
}

}  // namespace

TensorType TypeOf(const loop::Buffer& buffer) {
  TensorType type = {.dtype = buffer->dtype};
  for (const loop::Expr& extent : buffer->shape) {
    type.shape.push_back(AsInt(extent).value_or(kOpenExtent));
  }
  return type;
}

std::vector<std::string> PortNames(const std::vector<loop::Buffer>& buffers) {
  std::vector<std::string> names;
  for (const loop::Buffer& buffer : buffers) {
    std::string name = buffer->name;
    for (int i = 1; name.empty() || std::ranges::count(names, name) > 0; ++i)
      name = absl::StrCat(buffer->name, "_", i);
    names.push_back(std::move(name));
  }
  return names;
}

absl::Status LoopFunction::Validate() const {
  if (input_count < 0 || input_count >= std::ssize(code->parameters)) {
    return InputError("the kernel ", code->name, " has no output");
  }
  TENON_RETURN_IF_ERROR(ValidateBody(*code, input_count, foreign.has_value()));
  return ValidateBody(WithBody(*code, plain), input_count, foreign.has_value());
}

loop::Buffer LoopFunction::UndefinedOutput() const {
  const auto written = Written(code->body);
  for (size_t i = input_count; foreign.has_value() && i < code->parameters.size(); ++i) {
    if (!written.contains(code->parameters[i]->data.get())) return code->parameters[i];
  }
  return nullptr;
}

Type LoopFunction::type() const {
  Type function = {.kind = Type::Kind::kFunction};
  std::vector<Type> outputs;
  for (const loop::Buffer& parameter : code->parameters) {
    const bool is_input = std::ssize(function.parts) < input_count;
    (is_input ? function.parts : outputs).push_back(Type::Of(TypeOf(parameter)));
  }
  function.parts.push_back(outputs.size() == 1 ? outputs[0] : Type::TupleOf(outputs));
  return function;
}

Expr LoopFunction::Caller(const std::string& global) const {
  const std::vector<std::string> names = PortNames(code->parameters);
  Exprs parameters;
  for (int i = 0; i < input_count; ++i)
    parameters.push_back(MakeVariable(names[i], TypeOf(code->parameters[i])));
  const Origin origin{.name = code->name};
  Exprs operands = {MakeNode(Global{global}, {}, {}, origin)};
  operands.insert(operands.end(), parameters.begin(), parameters.end());
  parameters.push_back(
      MakeNode(BuiltinCall{Builtin::kCallLowered}, std::move(operands), {}, origin));
  return MakeNode(Function{.output_names = {names.begin() + input_count, names.end()}},
                  std::move(parameters), {}, origin);
}

std::vector<std::string> LoopFunction::scopes() const {
  std::vector<std::string> scopes;
  scopes.reserve(code->parameters.size());
  for (const loop::Buffer& parameter : code->parameters) scopes.push_back(parameter->scope);
  return scopes;
}

LoopFunction LoopFunction::WithScopes(const std::vector<std::string>& scopes) const {
  CHECK_EQ(scopes.size(), code->parameters.size());
  if (scopes == this->scopes()) return *this;
  loop::Function scoped = *code;
  for (size_t i = 0; i < scopes.size(); ++i) {
    // It keeps its handle, which other buffers may share.
    const auto parameter = std::make_shared<loop::BufferNode>(*code->parameters[i]);
    parameter->scope = scopes[i];
    scoped.parameters[i] = parameter;
  }
  const auto rescoped = [&](const loop::Stmt& body) {
    return body != nullptr ? ReplaceBuffers(body, code->parameters, scoped.parameters) : nullptr;
  };
  scoped.body = rescoped(code->body);
  return {std::make_shared<loop::Function>(scoped), input_count, rescoped(plain), foreign};
}

bool LoopFunction::operator==(const LoopFunction& other) const {
  return input_count == other.input_count && foreign == other.foreign &&
         Equal(*code, *other.code) &&
         Equal(WithBody(*code, plain), WithBody(*other.code, other.plain));
}

}  // namespace tenon::graph
