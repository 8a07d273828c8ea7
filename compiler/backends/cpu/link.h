#ifndef TENON_COMPILER_BACKENDS_CPU_LINK_H_
#define TENON_COMPILER_BACKENDS_CPU_LINK_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace tenon::backends {

// Links ELF objects of one architecture into a shared library, with LLD in this process. Symbols of
// libc and libm stay undefined, for the loader. Thread-safe.
absl::StatusOr<std::string> LinkSharedLibrary(std::span<const std::string_view> objects);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_LINK_H_
