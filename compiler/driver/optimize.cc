#include "compiler/driver/optimize.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "compiler/driver/entry.h"
#include "compiler/graph/walk.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/verify_memory.h"
#include "compiler/passes/passes.h"
#include "compiler/planner/assign.h"
#include "compiler/driver/test_hooks.h"

namespace tenon {
namespace {

// What CompileSpec.optimize_through may be, in order.
constexpr std::string_view kOptimizations[] = {"none", "simplify", "fold_scales", "choose_layouts",
                                               "fuse"};

using graph::Expr;

// What a pass may know beyond its function.
struct PassContext {
  const std::optional<CpuModel>& cpu;
  bool uses_storage;  // Whether the program puts a tensor in a storage, or writes one, anywhere.
  bool is_entry;
  std::optional<DType> narrow;
  std::span<const std::string_view> optimizations;  // Those that are on.
  std::set<graph::DeviceIndex> gpus;
};

struct GraphPass {
  std::string_view name;
  absl::StatusOr<Expr> (*run)(const Expr& function, const PassContext& context);
  std::string_view optimization = "none";  // That which it is part of.
};

template <absl::StatusOr<Expr> (*kPass)(const Expr&)>
absl::StatusOr<Expr> Alone(const Expr& function, const PassContext& /*context*/) {
  return kPass(function);
}

// It moves reads, and one must not move past a write.
absl::StatusOr<Expr> InlineLets(const Expr& function, const PassContext& context) {
  return context.uses_storage ? function : passes::InlineLets(function);
}

absl::StatusOr<Expr> Narrow(const Expr& function, const PassContext& context) {
  return context.narrow ? passes::Narrow(function, *context.narrow) : function;
}

absl::StatusOr<Expr> ChooseLayouts(const Expr& function, const PassContext& context) {
  return passes::ChooseLayouts(function, *context.cpu, context.gpus);
}

absl::StatusOr<Expr> FormKernels(const Expr& function, const PassContext& context) {
  return context.optimizations.back() == "fuse" ? passes::Fuse(function)
                                                : passes::Isolate(function);
}

absl::StatusOr<Expr> Chain(const Expr& function, const PassContext& context) {
  return context.uses_storage ? function : passes::Chain(function, *context.cpu, context.gpus);
}

// The bytes of a storage are laid out for the dtypes that the program states.
absl::StatusOr<Expr> Widen(const Expr& function, const PassContext& context) {
  if (context.uses_storage) return function;
  return passes::Widen(function, /*keep_parameters=*/context.is_entry);
}

constexpr GraphPass kOptimizingPasses[] = {
    {"expand_composites", Alone<passes::ExpandComposites>},
    {"inline_lets", InlineLets},
    {"resolve_fields", Alone<passes::ResolveFields>},  // Of the tuples that were let-bound.
    {"split_concatenations", Alone<passes::SplitConcatenations>},
    {"simplify", Alone<passes::Simplify>, "simplify"},
    {"fold_scales", Alone<passes::FoldScales>,
     "fold_scales"},     // While weights still have their plain layout.
    {"narrow", Narrow},  // After the folding, which is then exact.
    {"choose_layouts", ChooseLayouts, "choose_layouts"},
    // It drops the transposes and pads that move nothing.
    {"simplify", Alone<passes::Simplify>, "choose_layouts"},
    {"fuse", FormKernels},
    {"chain", Chain, "fuse"},
};

constexpr GraphPass kReferencePasses[] = {
    {"expand_composites", Alone<passes::ExpandComposites>},
    {"resolve_fields", Alone<passes::ResolveFields>},
    {"split_concatenations", Alone<passes::SplitConcatenations>},
    {"widen", Widen},
    {"isolate", Alone<passes::Isolate>},
};

absl::StatusOr<Expr> RunPasses(Expr function, const PassContext& context) {
  using Passes = std::span<const GraphPass>;
  for (const GraphPass& pass : context.cpu ? Passes(kOptimizingPasses) : Passes(kReferencePasses)) {
    if (std::ranges::count(context.optimizations, pass.optimization) == 0) continue;
    absl::StatusOr<Expr> next = pass.run(function, context);
    if (next.ok() && test_hooks.after_pass != nullptr)
      next = test_hooks.after_pass(pass.name, *next);
    // An error that points into the user's text, such as an index out of range, speaks for itself.
    if (!next.ok() && function->origin.file != nullptr) return next;
    if (!next.ok()) return Annotate(next.status(), absl::StrCat("in the pass ", pass.name));
    function = *std::move(next);
  }
  return function;
}

bool UsesStorage(const graph::Module& module) {
  return std::ranges::any_of(module.functions, [](const auto& global) {
    return std::ranges::any_of(PostOrder(global.second), [](const Expr& node) {
      return node->Calls(graph::Builtin::kAllocTensor) || node->Calls(graph::Builtin::kInvoke);
    });
  });
}

// Prepares each loop function that the program calls, and verifies it for each device that runs it.
absl::Status PrepareUserKernels(bytecode::Program& program, user_kernel::Form form) {
  const graph::Module& module = program.module;
  for (const auto& [name, function] : module.functions) {
    for (const Expr& call : PostOrder(function)) {
      const auto* global =
          call->operands.empty() ? nullptr : call->operands[0]->As<graph::Global>();
      if (global == nullptr || !module.loop_functions.contains(global->name)) continue;
      const graph::LoopFunction& kernel = module.loop_functions.at(global->name);
      TENON_RETURN_IF_ERROR(
          VerifyThreadBinding(Normalize(*kernel.code), program.devices[call->device].kind));
      if (program.user_kernels.contains(global->name)) continue;
      TENON_ASSIGN_OR_RETURN(program.user_kernels[global->name], Prepare(kernel, form));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bytecode::Program> Optimize(graph::Module planned, const CompilationConfig& config,
                                           const std::optional<CpuModel>& cpu,
                                           std::optional<DType> narrow, std::string_view through) {
  const auto* const last = std::ranges::find(kOptimizations, through.empty() ? "fuse" : through);
  if (last == std::end(kOptimizations))
    return InputError("optimize_through may be ", absl::StrJoin(kOptimizations, ", "));
  const bool calls_main = ReachedFromEntry(planned).contains("main");
  DropUnreached(planned);
  TENON_ASSIGN_OR_RETURN(planner::AssignedModule assigned,
                         planner::AssignDevices(std::move(planned), config));
  bytecode::Program program{.module = std::move(assigned.module),
                            .devices = assigned.devices,
                            .is_reference = !cpu || !through.empty()};
  PassContext context{
      cpu, UsesStorage(program.module), /*is_entry=*/true, narrow, {kOptimizations, last + 1}};

  using user_kernel::Form;
  const Form reference = context.uses_storage || cpu ? Form::kPlain : Form::kPlainWide;
  TENON_RETURN_IF_ERROR(
      PrepareUserKernels(program, program.is_reference ? reference : Form::kScheduled));
  for (graph::DeviceIndex index = 0; std::cmp_less(index, program.devices.size()); ++index) {
    const VirtualDevice& device = program.devices[index];
    if (program.IsGpu(index)) context.gpus.insert(index);
    if (program.IsGpu(index) && device.kind != program.devices[*context.gpus.begin()].kind) {
      return Unsupported("a program may use cuda or opencl, and the plan uses both");
    }
    if (device.kind == "cpu" || device.kind == "cuda" || device.kind == "opencl") continue;
    return Unsupported("there is no code generator for ", device.kind,
                       " targets, and the plan uses ", device, "; `tenon plan` works without one");
  }

  TENON_ASSIGN_OR_RETURN(program.entry, RunPasses(program.module.main(), context));
  if (!calls_main) program.module.functions.erase("main");
  context.is_entry = false;
  for (auto& [name, function] : program.module.functions) {
    TENON_ASSIGN_OR_RETURN(function, RunPasses(function, context));
  }
  return program;
}

}  // namespace tenon
