// The distinct kernels of a fused program, and their code.

#ifndef TENON_COMPILER_DRIVER_KERNELS_H_
#define TENON_COMPILER_DRIVER_KERNELS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/bytecode/generate.h"
#include "compiler/backends/cpu/cpu_backend.h"
#include "compiler/backends/gpu/gpu_backend.h"
#include "compiler/driver/compile.h"
#include "compiler/graph/expr.h"
#include "compiler/loop/work.h"
#include "compiler/backends/knobs.h"
#include "compiler/backends/cpu/model.h"

namespace tenon {

// What kernels are compiled for.
struct KernelTarget {
  std::string name;  // The resolved target string.
  codegen::CpuBackend backend;
  std::optional<CpuModel> cpu;             // Absent for the reference, which has no schedules.
  std::optional<codegen::GpuBackend> gpu;  // If the plan uses one.
};

class KernelSet {
 public:
  // Equal primitives share a kernel. Both arguments must outlive the set.
  KernelSet(const bytecode::Program& program, const KernelTarget& target);

  int size() const { return static_cast<int>(kernels_.size()); }
  const bytecode::KernelIndices& indices() const { return indices_; }
  // See CompileResult.flops.
  double flops() const { return flops_; }

  // Gives each kernel the last of these schedules that is its own. With a `listing`, it fills in
  // CompileResult.tunable.
  absl::Status Tune(const v1::TuningRecords& records, v1::CompileResult* listing);

  // Gets each kernel's object code, and returns how many the cache did not hold.
  absl::StatusOr<int> Compile(const CompileEnvironment& environment, bool use_cache);

  // After Compile: lists the kernels in the manifest, and links them as its devices' libraries.
  absl::Status Link(const BlobFolder& blobs, v1::Manifest& manifest) const;

  // All the kernels at one stage: "loops" or "llvm"; or the CPU's as "asm", or the GPU's as "ptx"
  // or "opencl".
  absl::StatusOr<std::string> Print(std::string_view stage) const;

 private:
  struct Kernel {
    const graph::Node* node;             // A Primitive, or the Global of a loop function.
    const user_kernel::Prepared* loops;  // Null for a Primitive.
    bool is_for_gpu;
    std::string source;
    std::string symbol;
    loop::Work work;
    strategies::Knobs::Settings settings;
    codegen::KernelCode object;
  };

  // See KernelSchedule.device.
  std::string DeviceOf(const Kernel& kernel) const;
  std::string CacheKey(const Kernel& kernel) const;
  // Null for a kernel of the CPU.
  const codegen::GpuBackend* GpuOf(const Kernel& kernel) const;
  absl::StatusOr<loop::Function> Lower(const Kernel& kernel, strategies::Knobs& knobs) const;
  // With no `form`, the code is the text of the loops.
  absl::StatusOr<codegen::KernelCode> Generate(const Kernel& kernel,
                                               std::optional<codegen::CodeForm> form) const;

  const bytecode::Program& program_;
  const KernelTarget& target_;
  std::vector<Kernel> kernels_;
  bytecode::KernelIndices indices_;
  double flops_ = 0;
};

}  // namespace tenon

#endif  // TENON_COMPILER_DRIVER_KERNELS_H_
