#include "compiler/compile.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/formats/manifest.h"
#include "base/kernel_abi.h"
#include "base/status.h"
#include "base/tensor_proto.h"
#include "compiler/graph/module_proto.h"
#include "compiler/graph/text.h"
#include "compiler/kernels.h"
#include "compiler/passes/passes.h"
#include "compiler/source.h"
#include "compiler/target/target_map.h"
#include "google/protobuf/text_format.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/compile.pb.h"

namespace tenon {
namespace {

using Function = graph::Function;

struct GraphPass {
  std::string_view name;
  absl::StatusOr<Function> (*run)(const Function& function, const CpuModel& cpu);
};

template <absl::StatusOr<Function> (*kPass)(const Function&)>
absl::StatusOr<Function> OnAnyCpu(const Function& function, const CpuModel& /*cpu*/) {
  return kPass(function);
}

constexpr GraphPass kOptimizingPasses[] = {
    {"split_concatenations", OnAnyCpu<passes::SplitConcatenations>},
    {"simplify", OnAnyCpu<passes::Simplify>},
    {"fold_scales", OnAnyCpu<passes::FoldScales>},  // While weights still have their plain layout.
    {"choose_layouts", passes::ChooseLayouts},
    {"simplify", OnAnyCpu<passes::Simplify>},  // Drops the transposes and pads that move nothing.
    {"fuse", OnAnyCpu<passes::Fuse>},
};

constexpr GraphPass kReferencePasses[] = {
    {"split_concatenations", OnAnyCpu<passes::SplitConcatenations>},
    {"widen", OnAnyCpu<passes::Widen>},
    {"isolate", OnAnyCpu<passes::Isolate>},
};

constexpr std::string_view kStages[] = {"graph", "proto", "fused",   "loops",
                                        "llvm",  "asm",   "bytecode"};

absl::StatusOr<Function> RunPasses(std::span<const GraphPass> passes, Function function,
                                   const CpuModel& cpu) {
  for (const GraphPass& pass : passes) {
    absl::StatusOr<Function> next = pass.run(function, cpu);
    if (!next.ok()) return Annotate(next.status(), absl::StrCat("in the pass ", pass.name));
    function = *std::move(next);
  }
  return function;
}

// A manifest that says what the code is for, and has none yet.
v1::Manifest StartManifest(const v1::TargetMap& targets, const Target& target,
                           const codegen::CpuBackend& backend) {
  v1::Manifest manifest;
  manifest.set_format_version(kManifestVersion);
  manifest.set_kernel_abi_version(kKernelAbiVersion);
  *manifest.mutable_targets() = targets;
  v1::DeviceRequirement& requirement = *manifest.add_devices()->mutable_requirement();
  requirement.set_kind("cpu");
  requirement.set_architecture(ArchitectureOf(target));
  requirement.mutable_features()->Assign(backend.features().begin(), backend.features().end());
  return manifest;
}

absl::StatusOr<std::string> Emit(std::string_view stage, const graph::Module& imported,
                                 const Function& fused, const KernelSet& kernels,
                                 const v1::Manifest& manifest, const BlobFolder& blobs) {
  if (stage == "graph") return ToText(imported);
  if (stage == "fused") return ToText(graph::Module{{{"main", fused}}});
  if (stage == "bytecode") return bytecode::ToText(manifest);
  if (stage != "proto") return kernels.Print(stage);
  TENON_ASSIGN_OR_RETURN(const v1::Module module, EncodeModule(imported, blobs));
  std::string text;
  google::protobuf::TextFormat::PrintToString(module, &text);
  return text;
}

}  // namespace

absl::StatusOr<v1::CompileResult> Compile(const v1::CompileSpec& spec,
                                          const CompileEnvironment& environment) {
  const absl::Time start = absl::Now();
  const BlobFolder& blobs = environment.blobs;
  const auto announce = [&](std::string_view stage) {
    if (environment.progress) environment.progress(stage, 0, 0);
  };
  if (!spec.emit().empty() && std::ranges::count(kStages, spec.emit()) == 0) {
    return InputError("a compile for the CPU has no stage \"", spec.emit(), "\"; it has ",
                      absl::StrJoin(kStages, ", "));
  }

  TENON_ASSIGN_OR_RETURN(const v1::TargetMap targets, ResolveTargetMap(spec.targets(), nullptr));
  TENON_ASSIGN_OR_RETURN(const Target target, Target::Parse(targets.host()));
  TENON_ASSIGN_OR_RETURN(const codegen::CpuBackend backend, codegen::CpuBackend::Create(target));
  const CpuModel cpu = CpuModel::For(target, backend.features());

  announce("import");
  TENON_ASSIGN_OR_RETURN(const graph::Imported model, ImportSource(spec, blobs));

  announce("optimize");
  TENON_ASSIGN_OR_RETURN(const Function fused,
                         spec.reference() ? RunPasses(kReferencePasses, model.module.main(), cpu)
                                          : RunPasses(kOptimizingPasses, model.module.main(), cpu));

  const KernelTarget kernel_target{target.ToString(), backend,
                                   spec.reference() ? std::nullopt : std::optional(cpu)};
  KernelSet kernels(fused, kernel_target);
  TENON_ASSIGN_OR_RETURN(const int compiled, kernels.Compile(environment, !spec.no_cache()));

  announce("link");
  v1::Manifest manifest = StartManifest(targets, target, backend);
  manifest.set_reference(spec.reference());
  *manifest.mutable_signature() = SignatureOf(model, fused);
  TENON_RETURN_IF_ERROR(kernels.Link(blobs, manifest));
  bytecode::GenerateProgram(fused, kernels.indices(), manifest);

  v1::CompileResult result;
  // A manifest has no map in it, so equal ones serialise to equal bytes.
  TENON_ASSIGN_OR_RETURN(const BlobId artifact, blobs.Write(manifest.SerializeAsString()));
  *result.mutable_artifact() = ToProto(artifact);
  *result.mutable_targets() = targets;
  result.set_kernels(kernels.size());
  result.set_kernels_compiled(compiled);
  if (!spec.emit().empty()) {
    TENON_ASSIGN_OR_RETURN(const std::string text,
                           Emit(spec.emit(), model.module, fused, kernels, manifest, blobs));
    TENON_ASSIGN_OR_RETURN(const BlobId emitted, blobs.Write(text));
    *result.mutable_emitted() = ToProto(emitted);
  }
  result.set_compile_ms(absl::ToDoubleMilliseconds(absl::Now() - start));
  return result;
}

}  // namespace tenon
