// Machine code for CPUs, through LLVM. This folder is the only one that includes LLVM's headers.

#ifndef TENON_COMPILER_BACKENDS_CPU_CPU_BACKEND_H_
#define TENON_COMPILER_BACKENDS_CPU_CPU_BACKEND_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/loop/stmt.h"
#include "compiler/target/target.h"

namespace tenon::codegen {

enum class CodeForm : uint8_t { kObject, kLlvmText, kAssemblyText };

// A function with the calling convention of base/devices/kernel_abi.h.
struct KernelCode {
  std::string code;
  // If not 0, the kernel takes one more buffer, of this size, after its parameters.
  int64_t workspace_bytes = 0;
  int64_t scratch_bytes = 0;
};

// Generates code for one llvm target. Its methods may be called from many threads at once.
class CpuBackend {
 public:
  // `target` must be resolved. A processor that LLVM does not know is an input error.
  static absl::StatusOr<CpuBackend> Create(const Target& target);

  // The entries of kCpuFeatures that the generated code may use.
  const std::vector<std::string>& features() const { return features_; }

  // `function` must have been through loop::Optimize. Its name becomes the symbol.
  absl::StatusOr<KernelCode> Generate(const loop::Function& function, CodeForm form) const;

 private:
  Target target_;
  std::vector<std::string> features_;
};

}  // namespace tenon::codegen

#endif  // TENON_COMPILER_BACKENDS_CPU_CPU_BACKEND_H_
