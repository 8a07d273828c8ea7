// What a user's CUDA C++ may include. The compiler runs where other users' files can be read.

#ifndef TENON_COMPILER_BACKENDS_CUDA_FOREIGN_INCLUDES_H_
#define TENON_COMPILER_BACKENDS_CUDA_FOREIGN_INCLUDES_H_

#include <span>
#include <string_view>

#include "absl/status/status.h"

namespace tenon::backends {

// An input error unless whatever could be a directive that names a file is a plain #include of a
// relative path that stays within the folders that are searched.
absl::Status CheckIncludes(std::string_view source);

struct Header {
  const char* name;
  const char* text;
};

// Stand-ins for the host's headers that kernels commonly include, and NVRTC lacks.
std::span<const Header> StandardHeaders();

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_FOREIGN_INCLUDES_H_
