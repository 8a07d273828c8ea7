#include "compiler/driver/optimize.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "compiler/driver/entry.h"
#include "compiler/driver/test_hooks.h"
#include "compiler/graph/name_pattern.h"
#include "compiler/graph/walk.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/verify_memory.h"
#include "compiler/passes/passes.h"
#include "compiler/planner/assign.h"

namespace tenon {
namespace {

using backends::Backend;
using graph::Expr;

// What a pass may know beyond its function.
struct PassContext {
  const OptimizeOptions& options;
  const bytecode::Program& program;
  const BackendSet& backends;
  std::span<const std::string_view> optimizations;  // Those that are on.
  bool uses_storage;  // Whether the program puts a tensor in a storage, or writes one, anywhere.
  bool is_entry = true;
};

struct GraphPass {
  std::string_view name;
  absl::StatusOr<Expr> (*run)(const Expr& function, const PassContext& context);
  // The optimisation that it belongs to, which `tenon check` blames if the pass is wrong. A pass of
  // "none" always runs.
  std::string_view optimization = "none";
};

constexpr std::string_view kFuse = "fuse";

// Has each back end rewrite the nodes on its own devices.
template <auto kPass>
absl::StatusOr<Expr> OnEachBackend(const Expr& function, const PassContext& context) {
  Expr result = function;
  for (const auto& backend : context.backends.all()) {
    const auto owns = [&](graph::DeviceIndex device) {
      return context.program.KindOf(device) == backend->capabilities().kind;
    };
    TENON_ASSIGN_OR_RETURN(result, (*backend.*kPass)(result, owns));
  }
  return result;
}

template <absl::StatusOr<Expr> (*kPass)(const Expr&)>
absl::StatusOr<Expr> Alone(const Expr& function, const PassContext& /*context*/) {
  return kPass(function);
}

// Inlining moves reads, and a read must not move past a write to a storage.
absl::StatusOr<Expr> InlineLets(const Expr& function, const PassContext& context) {
  return context.uses_storage ? function : passes::InlineLets(function);
}

bool IsKept(const graph::Node& call, const OptimizeOptions& options) {
  if (options.keep.empty()) return false;
  const std::string name = call.origin.ToString();
  return std::ranges::any_of(options.keep,
                             [&](const std::string& each) { return graph::Matches(each, name); });
}

absl::StatusOr<Expr> KeepWide(const Expr& function, const PassContext& context) {
  if (context.options.keep.empty()) return function;
  return passes::KeepWide(function,
                          [&](const graph::Node& call) { return IsKept(call, context.options); });
}

absl::StatusOr<Expr> Narrow(const Expr& function, const PassContext& context) {
  const std::optional<DType>& dtype = context.options.narrow;
  const auto is_kept = [&](const graph::Node& call) { return IsKept(call, context.options); };
  return dtype ? passes::Narrow(function, *dtype, is_kept) : function;
}

absl::StatusOr<Expr> FormKernels(const Expr& function, const PassContext& context) {
  return std::ranges::count(context.optimizations, kFuse) > 0 ? passes::Fuse(function)
                                                              : passes::Isolate(function);
}

// For a pass that joins kernels, and so moves reads as inlining does.
template <auto kPass>
absl::StatusOr<Expr> JoinOnEachBackend(const Expr& function, const PassContext& context) {
  return context.uses_storage ? function : OnEachBackend<kPass>(function, context);
}

// So does merging two reads.
absl::StatusOr<Expr> ShareCalls(const Expr& function, const PassContext& context) {
  const bool fuses = std::ranges::count(context.optimizations, kFuse) > 0;
  return fuses && !context.uses_storage ? passes::ShareConstantsAndIndices(function)
                                        : passes::ShareConstants(function);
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
    {"keep_wide", KeepWide},
    {"simplify", Alone<passes::Simplify>, "simplify"},
    // While weights still have their plain layout.
    {"fold_scales", Alone<passes::FoldScales>, "fold_scales"},
    {"narrow", Narrow},  // After the folding, which is then exact.
    // Before the layouts, so that its casts work in channels-last order too.
    {"legalize", OnEachBackend<&Backend::Legalize>, "choose_layouts"},
    // It drops the roundings that those casts put within an operator.
    {"simplify", Alone<passes::Simplify>, "choose_layouts"},
    {"choose_layouts", Alone<passes::ChooseLayouts>, "choose_layouts"},
    {"specialize", JoinOnEachBackend<&Backend::Specialize>, kFuse},
    {"drop_coarsening", Alone<passes::DropCoarsening>, "choose_layouts"},
    {"pack", OnEachBackend<&Backend::Pack>, "choose_layouts"},
    // It drops the transposes and pads that move nothing.
    {"simplify", Alone<passes::Simplify>, "choose_layouts"},
    // After the packing, which has taken the bytes that products read.
    {"fold_steps", Alone<passes::FoldSteps>, "choose_layouts"},
    {"fold_requantization", Alone<passes::FoldRequantization>, "choose_layouts"},
    {"outline", JoinOnEachBackend<&Backend::Outline>, kFuse},
    {"share_calls", ShareCalls},  // After all that packs constants.
    {"fuse", FormKernels},
    {"chain", JoinOnEachBackend<&Backend::Chain>, kFuse},
};

constexpr GraphPass kReferencePasses[] = {
    {"expand_composites", Alone<passes::ExpandComposites>},
    {"resolve_fields", Alone<passes::ResolveFields>},
    {"split_concatenations", Alone<passes::SplitConcatenations>},
    {"drop_coarsening", Alone<passes::DropCoarsening>},
    {"keep_wide", KeepWide},
    {"widen", Widen},
    {"isolate", Alone<passes::Isolate>},
};

absl::StatusOr<Expr> RunPasses(Expr function, const PassContext& context) {
  using Passes = std::span<const GraphPass>;
  const Passes passes =
      context.options.in_float64 ? Passes(kReferencePasses) : Passes(kOptimizingPasses);
  for (const GraphPass& pass : passes) {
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
      if (!kernel.foreign) {
        TENON_RETURN_IF_ERROR(
            VerifyThreadBinding(Normalize(*kernel.code), program.devices[call->device].kind));
      }
      if (program.user_kernels.contains(global->name)) continue;
      TENON_ASSIGN_OR_RETURN(program.user_kernels[global->name], Prepare(kernel, form));
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string_view> Optimizations() {
  std::vector<std::string_view> names;
  for (const GraphPass& pass : kOptimizingPasses) {
    if (std::ranges::count(names, pass.optimization) == 0) names.push_back(pass.optimization);
  }
  return names;
}

absl::StatusOr<bytecode::Program> Optimize(graph::Module planned, const CompilationConfig& config,
                                           const OptimizeOptions& options, BackendSet& backends) {
  const std::vector<std::string_view> all = Optimizations();
  const auto last =
      options.through.empty() ? all.end() - 1 : std::ranges::find(all, options.through);
  if (last == all.end()) return InputError("optimize_through may be ", absl::StrJoin(all, ", "));
  const bool calls_main = ReachedFromEntry(planned).contains("main");
  DropUnreached(planned);
  TENON_ASSIGN_OR_RETURN(planner::AssignedModule assigned,
                         planner::AssignDevices(std::move(planned), config));
  bytecode::Program program{.module = std::move(assigned.module),
                            .devices = assigned.devices,
                            .is_reference = options.is_reference()};
  PassContext context{
      options, program, backends, {all.begin(), last + 1}, UsesStorage(program.module)};

  using user_kernel::Form;
  const Form plain = options.in_float64 && !context.uses_storage ? Form::kPlainWide : Form::kPlain;
  TENON_RETURN_IF_ERROR(
      PrepareUserKernels(program, program.is_reference ? plain : Form::kScheduled));
  TENON_RETURN_IF_ERROR(backends.AddFor(program));

  TENON_ASSIGN_OR_RETURN(program.entry, RunPasses(program.module.main(), context));
  if (!calls_main) program.module.functions.erase("main");
  context.is_entry = false;
  for (auto& [name, function] : program.module.functions) {
    TENON_ASSIGN_OR_RETURN(function, RunPasses(function, context));
  }
  return program;
}

}  // namespace tenon
