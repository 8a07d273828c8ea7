#include "compiler/bytecode/generate.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "base/tensor_proto.h"
#include "compiler/bytecode/arena.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/walk.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon::bytecode {
namespace {

using graph::Expr;
using graph::Exprs;
using graph::Node;

// The node that owns a tensor's memory. A kernel takes a reshaped tensor as it lies.
Expr Owner(Expr tensor) {
  while (true) {
    if (tensor->Calls("reshape")) {
      tensor = tensor->operands[0];
    } else if (const auto* projection = tensor->As<graph::Projection>()) {
      tensor = tensor->operands[0]->operands[projection->field];
    } else {
      return tensor;
    }
  }
}

// The owners of a kernel call's arguments.
Exprs ArgumentsOf(const Expr& call) {
  Exprs arguments(call->operands.begin() + 1, call->operands.end());
  std::ranges::transform(arguments, arguments.begin(), Owner);
  return arguments;
}

// Writes one routine, and knows which register holds each tensor.
class RoutineWriter {
 public:
  RoutineWriter(std::string_view name, const Exprs& parameters, v1::Program& program)
      : routine_(*program.add_routines()) {
    routine_.set_name(name);
    routine_.set_parameter_count(parameters.size());
    for (const Expr& parameter : parameters) Assign(parameter, NewRegister());
  }

  bool Holds(const Expr& tensor) const { return registers_.contains(tensor.get()); }
  uint32_t RegisterOf(const Expr& tensor) const { return registers_.at(tensor.get()); }
  void Assign(const Expr& tensor, uint32_t target) { registers_[tensor.get()] = target; }

  v1::Instruction& Add() { return *routine_.add_instructions(); }

  uint32_t NewRegister() {
    routine_.set_register_count(routine_.register_count() + 1);
    return routine_.register_count() - 1;
  }

  v1::Instruction::Allocate& Allocate(const TensorType& type) {
    auto& allocate = *Add().mutable_allocate();
    allocate.set_result(NewRegister());
    *allocate.mutable_type() = ToProto(type);
    return allocate;
  }

  uint32_t View(uint32_t source, int64_t offset, const TensorType& type) {
    auto& view = *Add().mutable_view();
    view.set_result(NewRegister());
    view.set_source(source);
    view.set_offset(offset);
    *view.mutable_type() = ToProto(type);
    return view.result();
  }

  // The call's arguments and result must have their registers.
  void Launch(const Expr& call, int kernel, std::optional<uint32_t> workspace) {
    auto& launch = *Add().mutable_launch();
    launch.set_kernel(kernel);
    for (const Expr& argument : ArgumentsOf(call)) launch.add_arguments(RegisterOf(argument));
    launch.add_arguments(RegisterOf(call));
    if (workspace) launch.add_arguments(*workspace);

    const Exprs calls = graph::CallsOf(std::get<graph::Function>(call->operands[0]->payload));
    const bool checks =
        std::ranges::any_of(calls, [](const Expr& inner) { return !!inner->op().index_limit; });
    for (const Expr& inner : calls) {
      const std::string origin =
          inner->origin.empty() ? std::string(inner->op().name) : inner->origin;
      if (std::ranges::count(launch.origins(), origin) == 0) launch.add_origins(origin);
      if (checks) launch.add_check_origins(origin);
    }
  }

 private:
  v1::Routine& routine_;
  std::unordered_map<const Node*, uint32_t> registers_;
};

// Counts down the uses of tensors as a list of calls runs.
class Liveness {
 public:
  // `results` stay alive throughout.
  Liveness(const Exprs& calls, const Exprs& results) {
    for (const Expr& result : results) ++uses_[result.get()];
    for (const Expr& call : calls) {
      for (const Expr& argument : ArgumentsOf(call)) ++uses_[argument.get()];
    }
  }

  // The tensors that nothing needs once `call` has run.
  Exprs After(const Expr& call) {
    Exprs dead;
    for (const Expr& argument : ArgumentsOf(call)) {
      if (--uses_[argument.get()] == 0) dead.push_back(argument);
    }
    return dead;
  }

 private:
  std::unordered_map<const Node*, int64_t> uses_;
};

class Generator {
 public:
  Generator(const graph::Function& main, const KernelIndices& kernels, v1::Manifest& manifest)
      : main_(main), kernels_(kernels), manifest_(manifest), program_(*manifest.mutable_program()) {
    const Exprs order = PostOrder(main.body);
    const auto varying = VaryingNodes(order);
    for (const Expr& node : order) {
      if (node->As<graph::Call>() == nullptr) continue;
      (varying.contains(node.get()) ? main_calls_ : prepare_calls_).push_back(node);
    }
    for (const Expr& output : Outputs(main)) results_.push_back(Owner(output));

    std::unordered_set<const Node*> slotted;
    const auto need = [&](const Exprs& tensors) {
      for (const Expr& tensor : tensors) {
        if (varying.contains(tensor.get()) || !slotted.insert(tensor.get()).second) continue;
        slots_.push_back(tensor);
      }
    };
    for (const Expr& call : main_calls_) need(ArgumentsOf(call));
    need(results_);
  }

  // Each raw weight is loaded just before its first use and released after its last.
  void WritePrepare() {
    RoutineWriter writer("prepare", {}, program_);
    Liveness liveness(prepare_calls_, slots_);
    for (const Expr& call : prepare_calls_) {
      for (const Expr& argument : ArgumentsOf(call)) LoadIfConstant(argument, writer);
      writer.Assign(call, writer.Allocate(call->type.tensor).result());
      std::optional<uint32_t> workspace;
      if (const auto type = WorkspaceOf(call)) workspace = writer.Allocate(*type).result();
      writer.Launch(call, kernels_.at(call.get()), workspace);
      if (workspace) writer.Add().mutable_release()->set_source(*workspace);
      for (const Expr& dead : liveness.After(call)) {
        writer.Add().mutable_release()->set_source(writer.RegisterOf(dead));
      }
    }
    for (const Expr& tensor : slots_) {
      LoadIfConstant(tensor, writer);
      auto& store = *writer.Add().mutable_store_slot();
      store.set_slot(program_.slot_count());
      store.set_source(writer.RegisterOf(tensor));
      program_.set_slot_count(program_.slot_count() + 1);
      manifest_.set_prepared_bytes(manifest_.prepared_bytes() + tensor->type.tensor.bytes());
    }
    writer.Add().mutable_ret();
  }

  void WriteMain() {
    RoutineWriter writer("main", main_.parameters, program_);
    for (uint32_t slot = 0; slot < slots_.size(); ++slot) {
      auto& load = *writer.Add().mutable_load_slot();
      load.set_result(writer.NewRegister());
      load.set_slot(slot);
      writer.Assign(slots_[slot], load.result());
    }

    auto& block = writer.Allocate({kUInt8, {0}});
    Arena arena;
    std::unordered_map<const Node*, int64_t> offsets;
    const std::unordered_set<Expr> results(results_.begin(), results_.end());
    Liveness liveness(main_calls_, results_);
    for (const Expr& call : main_calls_) {
      const TensorType& type = call->type.tensor;
      if (results.contains(call)) {
        writer.Assign(call, writer.Allocate(type).result());
      } else {
        offsets[call.get()] = arena.Allocate(type.bytes());
        writer.Assign(call, writer.View(block.result(), offsets[call.get()], type));
      }
      std::optional<uint32_t> workspace;
      if (const auto workspace_type = WorkspaceOf(call)) {
        const int64_t offset = arena.Allocate(workspace_type->bytes());
        workspace = writer.View(block.result(), offset, *workspace_type);
        arena.Free(offset, workspace_type->bytes());
      }
      writer.Launch(call, kernels_.at(call.get()), workspace);
      for (const Expr& dead : liveness.After(call)) {
        if (offsets.contains(dead.get()))
          arena.Free(offsets[dead.get()], dead->type.tensor.bytes());
      }
    }
    block.mutable_type()->set_shape(0, arena.size());
    manifest_.set_arena_bytes(arena.size());

    auto& ret = *writer.Add().mutable_ret();
    for (const Expr& result : results_) ret.add_results(writer.RegisterOf(result));
  }

 private:
  void LoadIfConstant(const Expr& tensor, RoutineWriter& writer) {
    if (writer.Holds(tensor)) return;
    auto& load = *writer.Add().mutable_load_constant();
    load.set_result(writer.NewRegister());
    load.set_constant(program_.constants_size());
    writer.Assign(tensor, load.result());

    v1::Tensor& constant = *program_.add_constants();
    if (const auto* literal = tensor->As<graph::Literal>()) {
      constant = ToProto(literal->value);
    } else {
      *constant.mutable_type() = ToProto(tensor->type.tensor);
      *constant.mutable_blob() = ToProto(std::get<graph::Weight>(tensor->payload).blob);
    }
  }

  std::optional<TensorType> WorkspaceOf(const Expr& call) const {
    const v1::Kernel& kernel = manifest_.kernels(kernels_.at(call.get()));
    if (std::cmp_equal(kernel.parameters_size(), kernel.input_count() + 1)) return std::nullopt;
    return TensorType{kUInt8, {kernel.parameters().rbegin()->shape(0)}};
  }

  const graph::Function& main_;
  const KernelIndices& kernels_;
  v1::Manifest& manifest_;
  v1::Program& program_;
  Exprs prepare_calls_;
  Exprs main_calls_;
  Exprs results_;  // The owners of the outputs.
  Exprs slots_;    // What "main" needs from "prepare".
};

}  // namespace

void GenerateProgram(const graph::Function& main, const KernelIndices& kernels,
                     v1::Manifest& manifest) {
  Generator generator(main, kernels, manifest);
  generator.WritePrepare();
  generator.WriteMain();
}

}  // namespace tenon::bytecode
