#include "compiler/kernels.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/tensor_proto.h"
#include "compiler/codegen/link.h"
#include "compiler/graph/text.h"
#include "compiler/graph/walk.h"
#include "compiler/kernel_cache.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/text.h"
#include "compiler/strategies/kernel.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon {
namespace {

constexpr size_t kMaxNamedOperators = 5;
constexpr size_t kSymbolDigits = 12;

// Its first few operators, for people, and a digest of its source, to tell it from the others.
std::string SymbolFor(const graph::Function& primitive, std::string_view source) {
  std::vector<std::string_view> names;
  for (const graph::Expr& call : CallsOf(primitive)) {
    const std::string_view name = call->op().name.substr(call->op().name.find('.') + 1);
    if (names.size() < kMaxNamedOperators && std::ranges::count(names, name) == 0) {
      names.push_back(name);
    }
  }
  return absl::StrCat(absl::StrJoin(names, "_"), "_", Digest(source).substr(0, kSymbolDigits));
}

}  // namespace

KernelSet::KernelSet(const graph::Function& fused, const KernelTarget& target) : target_(target) {
  std::map<std::string, int> by_source;
  for (const graph::Expr& node : PostOrder(fused.body)) {
    if (node->As<graph::Call>() == nullptr) continue;
    const auto& function = std::get<graph::Function>(node->operands[0]->payload);
    const auto [entry, is_new] = by_source.emplace(ToText(function), size());
    if (is_new) kernels_.push_back({&function, entry->first, SymbolFor(function, entry->first)});
    indices_[node.get()] = entry->second;
  }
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
  if (kernels_.empty()) return absl::OkStatus();
  std::vector<std::string_view> objects;
  for (const Kernel& kernel : kernels_) {
    objects.emplace_back(kernel.object.code);
    v1::Kernel& entry = *manifest.add_kernels();
    entry.set_symbol(kernel.symbol);
    entry.set_source(kernel.source);
    entry.set_scratch_bytes(kernel.object.scratch_bytes);
    entry.set_input_count(kernel.function->parameters.size());
    for (const graph::Expr& parameter : kernel.function->parameters) {
      *entry.add_parameters() = ToProto(parameter->type.tensor);
    }
    *entry.add_parameters() = ToProto(kernel.function->body->type.tensor);
    if (const int64_t bytes = kernel.object.workspace_bytes; bytes > 0) {
      *entry.add_parameters() = ToProto(TensorType{kUInt8, {bytes}});
    }
  }
  TENON_ASSIGN_OR_RETURN(const std::string library, codegen::LinkSharedLibrary(objects));
  TENON_ASSIGN_OR_RETURN(const BlobId blob, blobs.Write(library));
  *manifest.mutable_devices(0)->mutable_library() = ToProto(blob);
  return absl::OkStatus();
}

absl::StatusOr<std::string> KernelSet::Print(std::string_view stage) const {
  std::vector<std::string> texts;
  for (const Kernel& kernel : kernels_) {
    if (stage == "loops") {
      TENON_ASSIGN_OR_RETURN(const loop::Function function, Lower(kernel));
      texts.push_back(ToText(function));
    } else {
      TENON_ASSIGN_OR_RETURN(codegen::KernelCode text,
                             Generate(kernel, stage == "llvm" ? codegen::CodeForm::kLlvmText
                                                              : codegen::CodeForm::kAssemblyText));
      texts.push_back(std::move(text.code));
    }
  }
  return absl::StrJoin(texts, "\n");
}

std::string KernelSet::CacheKey(const Kernel& kernel) const {
  return absl::StrCat(target_.name, target_.cpu ? "\nscheduled\n" : "\nplain\n", kernel.source);
}

absl::StatusOr<loop::Function> KernelSet::Lower(const Kernel& kernel) const {
  absl::StatusOr<loop::Function> function =
      strategies::LowerKernel(*kernel.function, kernel.symbol, target_.cpu);
  if (!function.ok()) {
    // The schedule was ours, so the input is not to blame.
    return absl::InternalError(
        absl::StrCat("cannot lower ", kernel.source, "\n", function.status().message()));
  }
  return loop::Optimize(*std::move(function));
}

absl::StatusOr<codegen::KernelCode> KernelSet::Generate(const Kernel& kernel,
                                                        codegen::CodeForm form) const {
  TENON_ASSIGN_OR_RETURN(const loop::Function function, Lower(kernel));
  absl::StatusOr<codegen::KernelCode> code = target_.backend.Generate(function, form);
  if (!code.ok()) return Annotate(code.status(), kernel.function->body->origin);
  return code;
}

}  // namespace tenon
