// An artifact's code for a GPU. proto/tenon/v1/gpu.proto describes it.

#ifndef TENON_BASE_FORMATS_GPU_LIBRARY_H_
#define TENON_BASE_FORMATS_GPU_LIBRARY_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace tenon {

namespace v1 {
class GpuKernel;
class GpuLaunch;
class GpuLibrary;
}  // namespace v1

inline constexpr uint32_t kGpuLibraryVersion = 2;

// Whether CUDA allows its numbers of blocks and threads.
bool IsWithinLimits(const v1::GpuLaunch& launch);

// Refuses a newer version, and a launch whose sizes no GPU allows.
absl::StatusOr<v1::GpuLibrary> ParseGpuLibrary(std::string_view bytes);

absl::StatusOr<const v1::GpuKernel*> FindKernel(const v1::GpuLibrary& library,
                                                std::string_view symbol);

// The source of all its kernels, such as their PTX, as one module. Of a kernel with two forms, it
// has the one for sm_90a.
std::string SourceOf(const v1::GpuLibrary& library);

// What a module of PTX starts with: its version and its target. Empty for any other text.
std::string_view PtxHeader(std::string_view source);

}  // namespace tenon

#endif  // TENON_BASE_FORMATS_GPU_LIBRARY_H_
