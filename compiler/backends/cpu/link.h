#ifndef TENON_COMPILER_BACKENDS_CPU_LINK_H_
#define TENON_COMPILER_BACKENDS_CPU_LINK_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace tenon::codegen {

// Links ELF objects of one architecture into a shared library, with LLD in this process. Symbols of
// libc and libm stay undefined, for the loader. Thread-safe.
absl::StatusOr<std::string> LinkSharedLibrary(const std::vector<std::string_view>& objects);

}  // namespace tenon::codegen

#endif  // TENON_COMPILER_BACKENDS_CPU_LINK_H_
