#include "compiler/driver/kernels.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/devices/kinds.h"
#include "base/formats/tensor_proto.h"
#include "base/status.h"
#include "base/system/parallel.h"
#include "compiler/driver/kernel_cache.h"
#include "compiler/driver/test_hooks.h"
#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/loop/text.h"
#include "compiler/loop/verify_memory.h"
#include "compiler/syntax/print.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/compile.pb.h"

namespace tenon {
namespace {

using backends::Backend;
using backends::CodeForm;
using backends::KernelCode;
using backends::Knobs;

constexpr size_t kMaxNamedOperators = 5;
constexpr size_t kSymbolDigits = 12;

// The kernel's first few operators, for people, and a digest of its source, to make it unique.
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

// The text of a user's kernel, under its name in the module.
std::string SourceOf(const graph::Node& global, const user_kernel::Prepared& kernel) {
  loop::Function function = kernel.function;
  function.name = global.As<graph::Global>()->name;
  std::string text = absl::StrCat("// ", kernel.input_count, " inputs\n", ToText(function));
  if (!kernel.foreign) return text;
  return absl::StrCat("// The definition of the foreign kernel ", Digest(*kernel.foreign), "\n",
                      text);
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

}  // namespace

KernelSet::KernelSet(const bytecode::Program& program, const BackendSet& backends)
    : program_(program), backends_(backends) {
  std::map<std::pair<std::string, std::string_view>, int> by_source;
  const auto add_kernels_of = [&](const graph::Expr& function) {
    for (const graph::Expr& call : PostOrder(function)) {
      if (call->operands.empty()) continue;
      const graph::Node& node = *call->operands[0];
      const user_kernel::Prepared* loops = LoopsOf(node, program);
      if (loops == nullptr && !node.Is<graph::Primitive>()) continue;
      const std::string_view kind = program.KindOf(call->device);
      const std::string source =
          loops == nullptr ? ToText(*node.As<graph::Primitive>()) : SourceOf(node, *loops);
      const auto [entry, is_new] = by_source.try_emplace({source, kind}, size());
      if (is_new) {
        const Backend* const backend = backends.Find(kind);
        kernels_.push_back({&node, loops, backend, source, SymbolFor(node, source),
                            loops == nullptr ? backend->WorkOf(*node.As<graph::Primitive>())
                                             : WorkOf(loops->function)});
      }
      flops_ += kernels_[entry->second].work.flops;
      indices_[{&node, kind}] = entry->second;
    }
  };
  add_kernels_of(program.entry);
  for (const auto& [name, function] : program.module.functions) add_kernels_of(function);
}

absl::Status KernelSet::Tune(const backends::Choices& choices, v1::CompileResult* listing) {
  for (Kernel& kernel : kernels_) {
    const std::string& device = kernel.backend->capabilities().tuning_key;
    const Knobs::Settings settings = choices.WantedFor({device, kernel.symbol});
    if (settings.empty() && listing == nullptr) continue;
    Knobs knobs(settings);
    TENON_RETURN_IF_ERROR(Lower(kernel, knobs).status());
    kernel.settings = knobs.used();
    if (listing != nullptr && !knobs.asked().empty())
      *listing->add_tunable() = ToProto(kernel.symbol, device, knobs);
  }
  for (const auto& [key, layers] : choices.layers) {
    if (listing == nullptr || layers.knobs.asked().empty()) continue;
    v1::TunableKernel& kind = *listing->add_tunable() =
        ToProto(key.second, key.first, layers.knobs);
    kind.mutable_origins()->Assign(layers.origins.begin(), layers.origins.end());
  }
  return absl::OkStatus();
}

absl::StatusOr<int> KernelSet::Compile(const CompileEnvironment& environment, bool use_cache) {
  const std::string& cache = environment.kernel_cache;
  std::vector<Kernel*> missing;
  for (Kernel& kernel : kernels_) {
    std::optional<KernelCode> cached;
    if (use_cache && !cache.empty()) cached = FindCachedKernel(cache, CacheKey(kernel));
    if (cached) {
      kernel.object = *std::move(cached);
    } else {
      missing.push_back(&kernel);
    }
  }

  const int total = static_cast<int>(missing.size());
  std::vector<absl::Status> outcomes(total);
  std::mutex reporting;
  int done = 0;
  if (total > 0 && environment.progress) environment.progress("kernels", 0, total);
  ParallelFor(total, environment.threads, [&](size_t i) {
    absl::StatusOr<KernelCode> object = Generate(*missing[i], CodeForm::kObject);
    outcomes[i] = object.status();
    if (!object.ok()) return;
    missing[i]->object = *std::move(object);
    if (!cache.empty()) CacheKernel(cache, CacheKey(*missing[i]), missing[i]->object);
    const std::lock_guard lock(reporting);
    if (environment.progress) environment.progress("kernels", ++done, total);
  });
  for (const absl::Status& outcome : outcomes) TENON_RETURN_IF_ERROR(outcome);
  return total;
}

absl::Status KernelSet::Link(const BlobFolder& blobs, v1::Manifest& manifest) const {
  for (const Kernel& kernel : kernels_) {
    v1::Kernel& entry = *manifest.add_kernels();
    const auto first_of_kind = std::ranges::find(
        program_.devices, kernel.backend->capabilities().kind, &VirtualDevice::kind);
    entry.set_device(first_of_kind - program_.devices.begin());
    entry.set_symbol(kernel.symbol);
    entry.set_source(kernel.source);
    entry.set_flops(kernel.work.flops);
    entry.set_saved_flops(kernel.work.saved_flops);
    entry.set_bytes(kernel.work.bytes);
    entry.set_schedule(TextOf(kernel.settings));
    entry.set_scratch_bytes(kernel.object.scratch_bytes);
    if (kernel.loops != nullptr) {
      entry.set_input_count(kernel.loops->input_count);
      entry.set_is_foreign(kernel.loops->foreign.has_value());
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
  for (const auto& backend : backends_.all()) {
    const std::vector<std::string_view> objects = ObjectsOf(*backend);
    if (objects.empty()) continue;
    TENON_ASSIGN_OR_RETURN(const std::string library, backend->Link(objects));
    TENON_ASSIGN_OR_RETURN(const BlobId blob, blobs.Write(library));
    for (int device = 0; device < manifest.devices_size(); ++device) {
      if (program_.KindOf(device) == backend->capabilities().kind)
        *manifest.mutable_devices(device)->mutable_library() = ToProto(blob);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> KernelSet::Print(std::string_view stage) const {
  if (const DeviceKind* const kind = FindDeviceKind(stage, &DeviceKind::source_stage)) {
    const Backend& backend = *backends_.Find(kind->name);
    return backend.SourceOf(ObjectsOf(backend));
  }
  CodeForm form = CodeForm::kLoopText;
  if (stage != "loops") form = stage == "llvm" ? CodeForm::kLlvmText : CodeForm::kAssemblyText;
  std::vector<std::string> texts;
  for (const Kernel& kernel : kernels_) {
    if (form == CodeForm::kAssemblyText && kernel.backend != &backends_.processor()) continue;
    TENON_ASSIGN_OR_RETURN(KernelCode text, Generate(kernel, form));
    texts.push_back(std::move(text.code));
  }
  return absl::StrJoin(texts, "\n");
}

std::string KernelSet::CacheKey(const Kernel& kernel) {
  return absl::StrCat(kernel.backend->capabilities().cache_key, "\n", TextOf(kernel.settings), "\n",
                      kernel.source);
}

std::vector<std::string_view> KernelSet::ObjectsOf(const Backend& backend) const {
  std::vector<std::string_view> objects;
  for (const Kernel& kernel : kernels_) {
    if (kernel.backend == &backend) objects.emplace_back(kernel.object.code);
  }
  return objects;
}

absl::StatusOr<loop::Function> KernelSet::Lower(const Kernel& kernel, Knobs& knobs) const {
  if (kernel.loops != nullptr) {
    loop::Function function = kernel.loops->function;
    function.name = kernel.symbol;
    return function;
  }
  absl::StatusOr<loop::Function> function =
      kernel.backend->Schedule(*kernel.node->As<graph::Primitive>(), kernel.symbol, knobs);
  if (function.ok() && !program_.is_reference && test_hooks.after_schedule != nullptr)
    test_hooks.after_schedule(*function);
  const absl::Status status = function.ok() ? VerifyMemory(*function) : function.status();
  if (status.ok()) return function;
  // The schedule was ours, so the input is not to blame.
  return absl::InternalError(absl::StrCat("cannot lower ", kernel.source, "\n", status.message()));
}

absl::StatusOr<KernelCode> KernelSet::Generate(const Kernel& kernel, CodeForm form) const {
  Knobs knobs(kernel.settings);
  TENON_ASSIGN_OR_RETURN(const loop::Function function, Lower(kernel, knobs));
  if (kernel.loops != nullptr && kernel.loops->foreign) {
    if (form != CodeForm::kObject) return KernelCode{};
    return kernel.backend->EmitForeign(*kernel.loops->foreign, function, kernel.loops->input_count);
  }
  absl::StatusOr<KernelCode> code = kernel.backend->Emit(function, form);
  // An error in a user's loops may name its own place.
  if (code.ok() || !loop::BlamedOrigin(code.status()).empty()) return code;
  const auto* primitive = kernel.node->As<graph::Primitive>();
  return (primitive != nullptr ? *primitive->body : *kernel.node).origin.Blame(code.status());
}

}  // namespace tenon
