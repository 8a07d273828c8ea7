#include "compiler/driver/kernels.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/formats/gpu_library.h"
#include "base/formats/tensor_proto.h"
#include "base/status.h"
#include "compiler/backends/cpu/link.h"
#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/driver/kernel_cache.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/text.h"
#include "compiler/loop/verify_memory.h"
#include "compiler/backends/kernel.h"
#include "compiler/syntax/print.h"
#include "compiler/driver/test_hooks.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/compile.pb.h"
#include "tenon/v1/gpu.pb.h"

namespace tenon {
namespace {

using strategies::Knobs;

constexpr size_t kMaxNamedOperators = 5;
constexpr size_t kSymbolDigits = 12;

// Its first few operators, for people, and a digest of its source, to tell it from the others.
std::string SymbolFor(const graph::Node& kernel, std::string_view source) {
  const std::string digest = Digest(source).substr(0, kSymbolDigits);
  if (const auto* global = kernel.As<graph::Global>()) {
    std::string name = global->name;
    std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
    return absl::StrCat(name, "_", digest);
  }
  std::vector<std::string_view> names;
  for (const graph::Expr& call : CallsOf(*kernel.As<graph::Primitive>())) {
    const std::string_view name = call->op().short_name();
    if (names.size() < kMaxNamedOperators && std::ranges::count(names, name) == 0) {
      names.push_back(name);
    }
  }
  return absl::StrCat(absl::StrJoin(names, "_"), "_", digest);
}

const user_kernel::Prepared* LoopsOf(const graph::Node& node, const bytecode::Program& program) {
  const auto* global = node.As<graph::Global>();
  if (global == nullptr || !program.user_kernels.contains(global->name)) return nullptr;
  return &program.user_kernels.at(global->name);
}

// Its text under the name that the module gives it, which its symbol has too.
std::string SourceOf(const graph::Node& global, const user_kernel::Prepared& kernel) {
  loop::Function function = kernel.function;
  function.name = global.As<graph::Global>()->name;
  return absl::StrCat("// ", kernel.input_count, " inputs\n", ToText(function));
}

std::string TextOf(const Knobs::Settings& settings) {
  return absl::StrJoin(settings, " ", absl::PairFormatter("="));
}

v1::TunableKernel ToProto(const std::string& symbol, const std::string& device,
                          const Knobs& knobs) {
  v1::TunableKernel kernel;
  v1::KernelSchedule& schedule = *kernel.mutable_schedule();
  schedule.set_symbol(symbol);
  schedule.set_device(device);
  schedule.mutable_settings()->insert(knobs.used().begin(), knobs.used().end());
  for (const auto& [name, value, options] : knobs.asked()) {
    v1::Knob& knob = *kernel.add_knobs();
    knob.set_name(name);
    knob.set_value(value);
    knob.mutable_options()->Assign(options.begin(), options.end());
  }
  return kernel;
}

absl::StatusOr<codegen::KernelCode> GenerateForCpu(const loop::Function& plain,
                                                   const codegen::CpuBackend& backend,
                                                   std::optional<codegen::CodeForm> form) {
  TENON_ASSIGN_OR_RETURN(const loop::Function function, loop::Optimize(plain));
  return form ? backend.Generate(function, *form) : codegen::KernelCode{ToText(function)};
}

absl::StatusOr<codegen::KernelCode> GenerateForGpu(const loop::Function& plain,
                                                   const codegen::GpuBackend& backend,
                                                   std::optional<codegen::CodeForm> form) {
  TENON_ASSIGN_OR_RETURN(const loop::GpuFunction function, LowerForGpu(plain, backend.model()));
  return form ? backend.Generate(function, *form) : codegen::KernelCode{ToText(function)};
}

}  // namespace

KernelSet::KernelSet(const bytecode::Program& program, const KernelTarget& target)
    : program_(program), target_(target) {
  std::map<std::pair<std::string, bool>, int> by_source;
  const auto add_kernels_of = [&](const graph::Expr& function) {
    for (const graph::Expr& call : PostOrder(function)) {
      if (call->operands.empty()) continue;
      const graph::Node& node = *call->operands[0];
      const user_kernel::Prepared* loops = LoopsOf(node, program);
      if (loops == nullptr && !node.Is<graph::Primitive>()) continue;
      const bool is_for_gpu = program.IsGpu(call->device);
      const std::string source =
          loops == nullptr ? ToText(*node.As<graph::Primitive>()) : SourceOf(node, *loops);
      const auto [entry, is_new] = by_source.try_emplace({source, is_for_gpu}, size());
      if (is_new) {
        kernels_.push_back({&node, loops, is_for_gpu, source, SymbolFor(node, source),
                            loops == nullptr ? strategies::WorkOf(*node.As<graph::Primitive>())
                                             : WorkOf(loops->function)});
      }
      flops_ += kernels_[entry->second].work.flops;
      indices_[{&node, is_for_gpu}] = entry->second;
    }
  };
  add_kernels_of(program.entry);
  for (const auto& [name, function] : program.module.functions) add_kernels_of(function);
}

absl::Status KernelSet::Tune(const v1::TuningRecords& records, v1::CompileResult* listing) {
  std::map<std::pair<std::string, std::string>, Knobs::Settings> wanted;
  for (const v1::KernelSchedule& each : records.schedules())
    wanted[{each.device(), each.symbol()}] = {each.settings().begin(), each.settings().end()};
  for (Kernel& kernel : kernels_) {
    const Knobs::Settings& settings = wanted[{DeviceOf(kernel), kernel.symbol}];
    if (settings.empty() && listing == nullptr) continue;
    Knobs knobs(settings);
    TENON_RETURN_IF_ERROR(Lower(kernel, knobs).status());
    kernel.settings = knobs.used();
    if (listing != nullptr && !knobs.asked().empty())
      *listing->add_tunable() = ToProto(kernel.symbol, DeviceOf(kernel), knobs);
  }
  return absl::OkStatus();
}

absl::StatusOr<int> KernelSet::Compile(const CompileEnvironment& environment, bool use_cache) {
  const std::string& cache = environment.kernel_cache;
  std::vector<Kernel*> missing;
  for (Kernel& kernel : kernels_) {
    std::optional<codegen::KernelCode> cached;
    if (use_cache && !cache.empty()) cached = FindCachedKernel(cache, CacheKey(kernel));
    if (cached) {
      kernel.object = *std::move(cached);
    } else {
      missing.push_back(&kernel);
    }
  }

  const int total = static_cast<int>(missing.size());
  std::vector<absl::Status> outcomes(total);
  std::atomic<int> next = 0;
  std::mutex reporting;
  int done = 0;
  if (total > 0 && environment.progress) environment.progress("kernels", 0, total);
  const auto work = [&] {
    for (int i = next++; i < total; i = next++) {
      absl::StatusOr<codegen::KernelCode> object =
          Generate(*missing[i], codegen::CodeForm::kObject);
      outcomes[i] = object.status();
      if (!object.ok()) continue;
      missing[i]->object = *std::move(object);
      if (!cache.empty()) CacheKernel(cache, CacheKey(*missing[i]), missing[i]->object);
      const std::lock_guard lock(reporting);
      if (environment.progress) environment.progress("kernels", ++done, total);
    }
  };
  {
    std::vector<std::jthread> others;
    for (int i = 1; i < std::min(environment.threads, total); ++i) others.emplace_back(work);
    work();
  }
  for (const absl::Status& outcome : outcomes) TENON_RETURN_IF_ERROR(outcome);
  return total;
}

absl::Status KernelSet::Link(const BlobFolder& blobs, v1::Manifest& manifest) const {
  const auto first_gpu = std::ranges::find_if(
      program_.devices, [](const VirtualDevice& device) { return device.kind != "cpu"; });
  std::map<bool, std::vector<std::string_view>> objects;  // By whether they are for a GPU.
  for (const Kernel& kernel : kernels_) {
    objects[kernel.is_for_gpu].emplace_back(kernel.object.code);
    v1::Kernel& entry = *manifest.add_kernels();
    if (kernel.is_for_gpu) entry.set_device(first_gpu - program_.devices.begin());
    entry.set_symbol(kernel.symbol);
    entry.set_source(kernel.source);
    entry.set_flops(kernel.work.flops);
    entry.set_bytes(kernel.work.bytes);
    entry.set_schedule(TextOf(kernel.settings));
    entry.set_scratch_bytes(kernel.object.scratch_bytes);
    if (kernel.loops != nullptr) {
      entry.set_input_count(kernel.loops->input_count);
      for (const loop::Buffer& buffer : kernel.loops->buffers())
        *entry.add_parameters() = ToProto(graph::TypeOf(buffer));
    } else {
      entry.set_input_count(kernel.node->type.parts.size() - 1);
      for (const graph::Type& part : kernel.node->type.parts)
        *entry.add_parameters() = ToProto(part.tensor);
    }
    if (const int64_t bytes = kernel.object.workspace_bytes; bytes > 0) {
      *entry.add_parameters() = ToProto(TensorType{kUInt8, {bytes}});
    }
  }
  for (const auto& [is_for_gpu, own] : objects) {
    TENON_ASSIGN_OR_RETURN(const std::string library, is_for_gpu ? codegen::GpuBackend::Link(own)
                                                                 : codegen::LinkSharedLibrary(own));
    TENON_ASSIGN_OR_RETURN(const BlobId blob, blobs.Write(library));
    for (int device = 0; device < manifest.devices_size(); ++device) {
      if (program_.IsGpu(device) == is_for_gpu)
        *manifest.mutable_devices(device)->mutable_library() = ToProto(blob);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> KernelSet::Print(std::string_view stage) const {
  if (stage == "ptx" || stage == "opencl") {
    v1::GpuLibrary library;
    for (const Kernel& kernel : kernels_) {
      if (kernel.is_for_gpu) CHECK(library.add_kernels()->ParseFromString(kernel.object.code));
    }
    return SourceOf(library);
  }
  std::optional<codegen::CodeForm> form;
  if (stage != "loops")
    form = stage == "llvm" ? codegen::CodeForm::kLlvmText : codegen::CodeForm::kAssemblyText;
  std::vector<std::string> texts;
  for (const Kernel& kernel : kernels_) {
    if (kernel.is_for_gpu && stage == "asm") continue;
    TENON_ASSIGN_OR_RETURN(codegen::KernelCode text, Generate(kernel, form));
    texts.push_back(std::move(text.code));
  }
  return absl::StrJoin(texts, "\n");
}

std::string KernelSet::DeviceOf(const Kernel& kernel) const {
  const codegen::GpuBackend* gpu = GpuOf(kernel);
  if (gpu == nullptr) return target_.name;
  return absl::StrCat(gpu->kind(), gpu->model().is_cuda() ? " " : "", gpu->architecture(),
                      gpu->model().allows_tf32 ? " tf32" : "");
}

std::string KernelSet::CacheKey(const Kernel& kernel) const {
  const codegen::GpuBackend* gpu = GpuOf(kernel);
  return absl::StrCat(gpu != nullptr ? gpu->identity() : target_.name,
                      target_.cpu ? "\nscheduled " : "\nplain", TextOf(kernel.settings), "\n",
                      kernel.source);
}

const codegen::GpuBackend* KernelSet::GpuOf(const Kernel& kernel) const {
  return kernel.is_for_gpu && target_.gpu ? &*target_.gpu : nullptr;
}

absl::StatusOr<loop::Function> KernelSet::Lower(const Kernel& kernel, Knobs& knobs) const {
  if (kernel.loops != nullptr) {
    loop::Function function = kernel.loops->function;
    function.name = kernel.symbol;
    return function;
  }
  const graph::Primitive& primitive = *kernel.node->As<graph::Primitive>();
  const codegen::GpuBackend* gpu = GpuOf(kernel);
  absl::StatusOr<loop::Function> function =
      gpu != nullptr ? strategies::LowerGpuKernel(primitive, kernel.symbol, gpu->model(), knobs)
                     : strategies::LowerKernel(primitive, kernel.symbol, target_.cpu, knobs);
  if (function.ok() && target_.cpu && test_hooks.after_schedule != nullptr)
    test_hooks.after_schedule(*function);
  const absl::Status status = function.ok() ? VerifyMemory(*function) : function.status();
  if (status.ok()) return function;
  // The schedule was ours, so the input is not to blame.
  return absl::InternalError(absl::StrCat("cannot lower ", kernel.source, "\n", status.message()));
}

absl::StatusOr<codegen::KernelCode> KernelSet::Generate(
    const Kernel& kernel, std::optional<codegen::CodeForm> form) const {
  Knobs knobs(kernel.settings);
  TENON_ASSIGN_OR_RETURN(const loop::Function function, Lower(kernel, knobs));
  const codegen::GpuBackend* gpu = GpuOf(kernel);
  absl::StatusOr<codegen::KernelCode> code = gpu != nullptr
                                                 ? GenerateForGpu(function, *gpu, form)
                                                 : GenerateForCpu(function, target_.backend, form);
  // An error in a user's loops may name its own place.
  if (code.ok() || absl::StrContains(code.status().message(), ": error: ")) return code;
  const auto* primitive = kernel.node->As<graph::Primitive>();
  return (primitive != nullptr ? *primitive->body : *kernel.node).origin.Blame(code.status());
}

}  // namespace tenon
