#include "base/formats/gpu_library.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "tenon/v1/gpu.pb.h"

namespace tenon {
namespace {

// The driver checks the values, but cannot know the lengths of the lists.
bool IsComplete(const v1::GpuTensorMap& map) {
  const int rank = map.extents_size();
  const bool has_windows = !map.lower_corner().empty();
  const int corners = has_windows ? rank - 2 : 0;
  return map.strides_size() == rank - 1 && map.steps_size() == rank &&
         map.box_size() == (has_windows ? 2 : rank) && map.lower_corner_size() == corners &&
         map.upper_corner_size() == corners;
}

absl::Status CheckLaunches(const v1::GpuKernel& kernel, bool may_have_maps) {
  for (const v1::GpuLaunch& launch : kernel.launches()) {
    if (!IsWithinLimits(launch)) {
      return InputError("the artifact launches ", kernel.symbol(), " with ",
                        absl::StrJoin(launch.grid(), "x"), " blocks of ",
                        absl::StrJoin(launch.block(), "x"), " threads, which no GPU allows");
    }
    if (may_have_maps ? !std::ranges::all_of(launch.tensor_maps(), IsComplete)
                      : !launch.tensor_maps().empty())
      return InputError("the artifact has a corrupt tensor map for ", kernel.symbol());
  }
  return absl::OkStatus();
}

}  // namespace

bool IsWithinLimits(const v1::GpuLaunch& launch) {
  constexpr uint32_t kMaxGrid[] = {INT32_MAX, 65'535, 65'535};
  constexpr uint32_t kMaxBlock[] = {1024, 1024, 64};
  const auto fits = [](uint32_t size, uint32_t limit) { return size >= 1 && size <= limit; };
  return std::ranges::equal(launch.grid(), kMaxGrid, fits) &&
         std::ranges::equal(launch.block(), kMaxBlock, fits) &&
         launch.block(0) * launch.block(1) * launch.block(2) <= 1024;
}

absl::StatusOr<v1::GpuLibrary> ParseGpuLibrary(std::string_view bytes) {
  v1::GpuLibrary library;
  if (!library.ParseFromString(bytes) || library.format_version() == 0)
    return InputError("the artifact's GPU code is corrupt");
  if (library.format_version() > kGpuLibraryVersion) {
    return Unsupported("the artifact's GPU code has version ", library.format_version(),
                       ", and this Tenon reads up to version ", kGpuLibraryVersion);
  }
  for (const v1::GpuKernel& kernel : library.kernels()) {
    TENON_RETURN_IF_ERROR(CheckLaunches(kernel, /*may_have_maps=*/false));
    TENON_RETURN_IF_ERROR(CheckLaunches(kernel.for_sm_90a(), /*may_have_maps=*/true));
  }
  return library;
}

absl::StatusOr<const v1::GpuKernel*> FindKernel(const v1::GpuLibrary& library,
                                                std::string_view symbol) {
  const auto kernel = std::ranges::find(library.kernels(), symbol, &v1::GpuKernel::symbol);
  if (kernel == library.kernels().end())
    return InputError("the artifact's GPU code has no kernel ", symbol);
  return &*kernel;
}

std::string SourceOf(const v1::GpuLibrary& library) {
  std::string header;
  std::string entries;
  for (const v1::GpuKernel& kernel : library.kernels()) {
    const std::string& source = (kernel.has_for_sm_90a() ? kernel.for_sm_90a() : kernel).source();
    if (header.empty() || kernel.has_for_sm_90a()) header = PtxHeader(source);
    entries.append(source, PtxHeader(source).size());
  }
  return header + entries;
}

std::string_view PtxHeader(std::string_view source) {
  constexpr std::string_view kLastLine = "\n.address_size 64\n";
  const size_t start = source.find(kLastLine);
  return source.substr(0, start == std::string_view::npos ? 0 : start + kLastLine.size());
}

}  // namespace tenon
