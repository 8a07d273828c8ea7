#include <memory>
#include <utility>

#include "compiler/loop/passes.h"
#include "compiler/user_kernel/kernel_proto.h"
#include "compiler/user_kernel/node_table.h"

namespace tenon::user_kernel {
namespace {

constexpr int kMaxTableNodes = 1 << 16;
constexpr int kMaxParameters = 1024;

absl::Status DecodeNodes(const v1::LoopFunction& message, NodeTable& table) {
  if (message.nodes_size() > kMaxTableNodes) {
    return InputError("a kernel may have at most ", kMaxTableNodes, " nodes");
  }
  for (int i = 0; i < message.nodes_size(); ++i) {
    const std::string& origin = message.nodes(i).origin();
    const absl::Status status = table.Add(message.nodes(i));
    if (status.ok()) continue;
    if (origin.empty())
      return Annotate(status, absl::StrCat("kernel ", message.name(), ", node ", i));
    // A stage says for itself where its steps were written.
    return loop::BlamedOrigin(status) == origin ? status : loop::Blame(origin, status);
  }
  return absl::OkStatus();
}

absl::StatusOr<loop::Function> DecodeSignature(const v1::LoopFunction& message, NodeTable& table) {
  TENON_RETURN_IF_ERROR(CheckName(message.name()));
  if (message.inputs_size() + message.outputs_size() > kMaxParameters) {
    return InputError("a kernel may have at most ", kMaxParameters, " inputs and outputs");
  }
  loop::Function function = {.name = message.name(), .sizes = table.sizes()};
  for (const uint32_t index : message.inputs()) {
    TENON_ASSIGN_OR_RETURN(function.parameters.emplace_back(), table.InputAt(index));
  }
  for (const uint32_t index : message.outputs()) {
    TENON_ASSIGN_OR_RETURN(function.parameters.emplace_back(), table.BufferAt(index));
  }
  TENON_ASSIGN_OR_RETURN(function.attributes, table.AnnotationsAt(message.attributes()));
  return function;
}

absl::StatusOr<loop::Stmt> LowerBody(const te::Schedule& schedule, const loop::Function& function) {
  te::Tensors tensors;
  for (const loop::Buffer& parameter : function.parameters) {
    if (te::Tensor::Is(parameter)) tensors.push_back(te::Tensor::Of(parameter));
  }
  TENON_ASSIGN_OR_RETURN(const loop::Function lowered, Lower(schedule, tensors, function.name));
  return lowered.body;
}

}  // namespace

absl::StatusOr<graph::LoopFunction> Decode(const v1::LoopFunction& message, const Sizes& sizes) {
  NodeTable table(sizes);
  TENON_RETURN_IF_ERROR(DecodeNodes(message, table));
  const std::string context = "kernel " + message.name();
  absl::StatusOr<loop::Function> code = DecodeSignature(message, table);
  if (!code.ok()) return Annotate(code.status(), context);

  graph::LoopFunction function{.input_count = message.inputs_size()};
  if (table.IsSchedule(message.body())) {
    TENON_ASSIGN_OR_RETURN(function.plain,
                           LowerBody(te::Schedule(table.schedule_outputs()), *code));
    TENON_ASSIGN_OR_RETURN(code->body, LowerBody(table.schedule(), *code));
  } else {
    const absl::StatusOr<loop::Stmt> body = table.StatementAt(message.body());
    const absl::StatusOr<loop::Stmt> plain =
        message.has_plain_body() ? table.StatementAt(message.plain_body()) : loop::Stmt();
    if (!body.ok() || !plain.ok()) return Annotate((body.ok() ? plain : body).status(), context);
    code->body = *body;
    function.plain = *plain;
  }
  function.code = std::make_shared<loop::Function>(*std::move(code));
  if (message.has_foreign()) function.foreign = message.foreign().SerializeAsString();
  TENON_RETURN_IF_ERROR(function.Validate());
  return function;
}

absl::StatusOr<loop::Function> DecodeInputs(const v1::LoopFunction& message) {
  const Sizes none;
  NodeTable table(none);
  TENON_RETURN_IF_ERROR(DecodeNodes(message, table));
  absl::StatusOr<loop::Function> function = DecodeSignature(message, table);
  if (!function.ok()) return Annotate(function.status(), "kernel " + message.name());
  function->parameters.resize(message.inputs_size());
  return function;
}

}  // namespace tenon::user_kernel
