// The distinct kernels of a fused program, and their code.

#ifndef TENON_COMPILER_DRIVER_KERNELS_H_
#define TENON_COMPILER_DRIVER_KERNELS_H_

#include <string>
#include <string_view>
#include <vector>

#include "compiler/backends/backend.h"
#include "compiler/bytecode/generate.h"
#include "compiler/driver/backend_set.h"
#include "compiler/driver/compile.h"
#include "compiler/graph/expr.h"
#include "compiler/loop/work.h"

namespace tenon {

class KernelSet {
 public:
  // Equal primitives share a kernel. Both arguments must outlive the set.
  KernelSet(const bytecode::Program& program, const BackendSet& backends);

  int size() const { return static_cast<int>(kernels_.size()); }
  const bytecode::KernelIndices& indices() const { return indices_; }
  // See CompileResult.flops.
  double flops() const { return flops_; }

  // Gives each kernel its wanted schedule. With a `listing`, it fills in CompileResult.tunable.
  absl::Status Tune(const backends::Choices& choices, v1::CompileResult* listing);

  // Gets each kernel's object code, and returns how many the cache did not hold.
  absl::StatusOr<int> Compile(const CompileEnvironment& environment, bool use_cache);

  // After Compile: lists the kernels in the manifest, and links them as its devices' libraries.
  absl::Status Link(const BlobFolder& blobs, v1::Manifest& manifest) const;

  // All the kernels at one stage: "loops" or "llvm". Or only the processor's, as "asm", or only
  // those of the kind whose DeviceKind::source_stage it is.
  absl::StatusOr<std::string> Print(std::string_view stage) const;

 private:
  struct Kernel {
    const graph::Node* node;             // A Primitive, or the Global of a loop function.
    const user_kernel::Prepared* loops;  // Null for a Primitive.
    const backends::Backend* backend;
    std::string source;
    std::string symbol;
    loop::Work work;
    backends::Knobs::Settings settings;
    backends::KernelCode object;
  };

  static std::string CacheKey(const Kernel& kernel);
  std::vector<std::string_view> ObjectsOf(const backends::Backend& backend) const;
  absl::StatusOr<loop::Function> Lower(const Kernel& kernel, backends::Knobs& knobs) const;
  absl::StatusOr<backends::KernelCode> Generate(const Kernel& kernel,
                                                backends::CodeForm form) const;

  const bytecode::Program& program_;
  const BackendSet& backends_;
  std::vector<Kernel> kernels_;
  bytecode::KernelIndices indices_;
  double flops_ = 0;
};

}  // namespace tenon

#endif  // TENON_COMPILER_DRIVER_KERNELS_H_
