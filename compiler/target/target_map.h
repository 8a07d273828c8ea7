// Target maps, as the server needs them before a compile. Nothing here uses LLVM.

#ifndef TENON_COMPILER_TARGET_TARGET_MAP_H_
#define TENON_COMPILER_TARGET_TARGET_MAP_H_

#include "absl/status/statusor.h"

namespace tenon {

namespace v1 {
class Device;
class DeviceRequirement;
class TargetMap;
}  // namespace v1

// Whether the map leaves its processor open, as a bare "llvm" does, for a runner to decide. A
// malformed map, or one for which there is no code generator, is an input error.
absl::StatusOr<bool> NeedsResolving(const v1::TargetMap& map);

// The kind and architecture that the map asks for, as far as they are known before compiling. The
// architecture is empty for a bare target; features are in the artifact alone.
absl::StatusOr<v1::DeviceRequirement> RequirementOf(const v1::TargetMap& map);

// The map in canonical form, with what it leaves open filled in from `device` or, if that is null,
// with x86-64-v3. Resolving the result again changes nothing.
absl::StatusOr<v1::TargetMap> ResolveTargetMap(const v1::TargetMap& map, const v1::Device* device);

}  // namespace tenon

#endif  // TENON_COMPILER_TARGET_TARGET_MAP_H_
