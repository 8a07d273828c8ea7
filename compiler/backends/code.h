#ifndef TENON_COMPILER_BACKENDS_CODE_H_
#define TENON_COMPILER_BACKENDS_CODE_H_

#include <cstdint>
#include <string>

namespace tenon::backends {

// What to emit for a kernel. The forms of text are for people.
enum class CodeForm : uint8_t { kObject, kLoopText, kLlvmText, kAssemblyText };

struct KernelCode {
  std::string code;
  // If not 0, the kernel takes one more buffer, of this size, after its parameters.
  int64_t workspace_bytes = 0;
  int64_t scratch_bytes = 0;  // What each thread of a processor needs beyond its stack.
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CODE_H_
