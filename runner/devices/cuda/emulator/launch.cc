#include "runner/devices/cuda/emulator/launch.h"

#include <cstring>
#include <optional>
#include <span>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace tenon::runner::ptx {
namespace {

// A CUlaunchAttributeID.
constexpr int kClusterDimension = 4;
// More need an attribute that the emulator does not have.
constexpr uint64_t kMaxClusterBlocks = 8;

bool IsWithin(uint64_t size, uint64_t limit) { return size >= 1 && size <= limit; }

absl::Status CheckSizes(const Launch& launch) {
  const auto& [x, y, z] = launch.block;
  const Entry& entry = *launch.entry;
  if (IsWithin(launch.grid[0], INT32_MAX) && IsWithin(launch.grid[1], 65'535) &&
      IsWithin(launch.grid[2], 65'535) && IsWithin(x, 1024) && IsWithin(y, 1024) &&
      IsWithin(z, 64) && IsWithin(uint64_t{x} * y * z, entry.max_threads) &&
      entry.required_block.value_or(launch.block) == launch.block &&
      launch.dynamic_shared_bytes <= entry.max_dynamic_shared_bytes) {
    return absl::OkStatus();
  }
  return InputError(absl::StrJoin(launch.grid, "x"), " blocks of ",
                    absl::StrJoin(launch.block, "x"), " threads and ", launch.dynamic_shared_bytes,
                    " bytes are beyond the entry's limits");
}

absl::StatusOr<Sizes> ClusterOf(const Entry& entry, const cuda::LaunchConfig& config) {
  std::optional<Sizes> cluster = entry.required_cluster;
  for (const cuda::LaunchAttribute& attribute :
       std::span(config.attributes, config.attribute_count)) {
    if (attribute.id == cuda::kProgrammaticSerialization) continue;
    if (attribute.id != kClusterDimension)
      return InputError("the emulator does not know the launch attribute ", attribute.id);
    Sizes given;
    std::memcpy(given.data(), attribute.value.data(), sizeof(given));
    if (cluster.value_or(given) != given) return InputError(entry.name, " needs other clusters");
    cluster = given;
  }
  if (!cluster && entry.needs_cluster) return InputError(entry.name, " needs a size of cluster");
  const Sizes sizes = cluster.value_or(Sizes{1, 1, 1});
  uint64_t blocks = 1;
  for (int axis = 0; axis < 3; ++axis) {
    blocks *= sizes[axis];
    if (!IsWithin(blocks, kMaxClusterBlocks) || config.grid[axis] % sizes[axis] != 0) {
      return InputError(absl::StrJoin(config.grid, "x"), " blocks cannot be in clusters of ",
                        absl::StrJoin(sizes, "x"));
    }
  }
  return sizes;
}

}  // namespace

absl::StatusOr<Launch> MakeLaunch(const Entry& entry, const cuda::LaunchConfig& config,
                                  void** parameters) {
  Launch launch{.entry = &entry,
                .grid = config.grid,
                .block = config.block,
                .dynamic_shared_bytes = config.shared_bytes};
  TENON_RETURN_IF_ERROR(CheckSizes(launch));
  TENON_ASSIGN_OR_RETURN(launch.cluster, ClusterOf(entry, config));
  for (const cuda::LaunchAttribute& attribute :
       std::span(config.attributes, config.attribute_count))
    launch.overlaps |= attribute.id == cuda::kProgrammaticSerialization && attribute.value[0] != 0;
  size_t count = 0;
  while (parameters[count] != nullptr) ++count;
  if (count != entry.parameters.size()) {
    return InputError(entry.name, " has ", entry.parameters.size(), " parameters, and is given ",
                      count);
  }
  launch.arguments.resize(EndOf(entry.parameters) + sizeof(uint64_t));
  for (size_t i = 0; i < count; ++i) {
    const auto [start, bytes] = entry.parameters[i];
    std::memcpy(&launch.arguments[start], parameters[i], bytes);
  }
  return launch;
}

}  // namespace tenon::runner::ptx
