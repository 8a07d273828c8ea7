#include "compiler/backends/cuda/backend.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "compiler/backends/cuda/emit.h"
#include "compiler/backends/cuda/ptxas.h"
#include "compiler/backends/gpu/backend.h"

namespace tenon::backends {
namespace {

// The tensor cores of sm_80 and later.
constexpr MicroKernel kTensorCores[] = {
    {.types = {kFloat16, kFloat16, kFloat32},
     .tile = {16, 8},
     .depth = 16,
     .instruction = loop::kMmaFloat16},
    {.types = {kBFloat16, kBFloat16, kFloat32},
     .tile = {16, 8},
     .depth = 16,
     .instruction = loop::kMmaBFloat16},
    {.types = {kFloat32, kFloat32, kFloat32},
     .tile = {16, 8},
     .depth = 8,
     .instruction = loop::kMmaTf32,
     .rounds_operands = true},
    {.types = {kInt8, kInt8, kInt32},
     .tile = {16, 8},
     .depth = 32,
     .packing = Packing::kColumns,
     .instruction = loop::kMmaInt8},
    {.types = {kUInt8, kInt8, kInt32},
     .tile = {16, 8},
     .depth = 32,
     .packing = Packing::kColumns,
     .instruction = loop::kMmaUInt8},
};

constexpr int64_t kMaxThreads = 1024;

// For one block. Code for sm_80 also runs on sm_86, which has less.
int64_t SharedBytes(const CudaArchitecture& gpu) {
  if (gpu.capability >= 90 && gpu.capability < 120) return 227 << 10;
  return (gpu.is_ampere() ? 99 : 48) << 10;
}

GpuModel ModelOf(const CudaArchitecture& gpu, const Target& target, const BackendOptions& options) {
  // A target may state lower limits.
  const auto stated = [&](std::string_view option) { return target.IntOption(option, INT64_MAX); };
  GpuModel model{
      .max_threads =
          std::min({kMaxThreads, stated("max_num_threads"), stated("max_threads_per_block")}),
      .shared_bytes = std::min(SharedBytes(gpu), stated("max_shared_memory_per_block")),
      .has_vectors = true,
      .has_shuffles = true,
      .has_async_copies = gpu.is_ampere(),
      .has_half_casts = gpu.is_ampere(),
      .allows_rounding = options.allows_tf32,
  };
  if (gpu.is_ampere()) {
    model.micro_kernels.insert(model.micro_kernels.begin(), std::begin(kTensorCores),
                               std::end(kTensorCores));
  }
  return model;
}

class CudaBackend : public GpuBackend {
 public:
  CudaBackend(Capabilities capabilities, GpuModel model, CudaArchitecture gpu)
      : GpuBackend(std::move(capabilities), std::move(model)), gpu_(std::move(gpu)) {}

 private:
  absl::StatusOr<std::string> EmitSource(const loop::GpuFunction& function,
                                         CodeForm form) const override {
    return GenerateCuda(function, gpu_, form);
  }

  absl::StatusOr<std::string> Assemble(std::string_view source) const override {
    return InstalledPtxas().Assemble(source, gpu_.name);
  }

  const CudaArchitecture gpu_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> CreateCudaBackend(const Target& target,
                                                           const BackendOptions& options) {
  const std::string name = target.Option("arch");
  const std::optional<CudaArchitecture> gpu = CudaArchitecture::Find(name);
  if (!gpu) return InputError("-arch=", name, " names no GPU that LLVM knows");
  GpuModel model = ModelOf(*gpu, target, options);
  const std::string tuning_key = absl::StrCat("cuda ", name, options.allows_tf32 ? " tf32" : "");
  Capabilities capabilities{
      .kind = "cuda",
      .features = {name},
      .tuning_key = tuning_key,
      .cache_key = absl::StrCat(tuning_key, " ", model.max_threads, " ", model.shared_bytes, " ",
                                InstalledPtxas().identity)};
  return std::make_unique<CudaBackend>(std::move(capabilities), std::move(model), *gpu);
}

}  // namespace tenon::backends
