// Compiled kernels on disk, shared by all the compiles of a machine.

#ifndef TENON_COMPILER_DRIVER_KERNEL_CACHE_H_
#define TENON_COMPILER_DRIVER_KERNEL_CACHE_H_

#include <optional>
#include <string>
#include <string_view>

#include "compiler/backends/code.h"

namespace tenon {

// `key` is all that the code depends on, apart from the build of the compiler, which is added to
// it. So an entry is only ever read by the program that wrote it, and its format needs no version.
// An entry that is missing, damaged or cannot be written only costs a compile.
std::optional<backends::KernelCode> FindCachedKernel(const std::string& folder,
                                                     std::string_view key);
void CacheKernel(const std::string& folder, std::string_view key,
                 const backends::KernelCode& kernel);

}  // namespace tenon

#endif  // TENON_COMPILER_DRIVER_KERNEL_CACHE_H_
