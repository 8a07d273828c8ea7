// An artifact's manifest, for the code that stores, moves or runs artifacts.

#ifndef TENON_BASE_FORMATS_MANIFEST_H_
#define TENON_BASE_FORMATS_MANIFEST_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/blobs/digest.h"

namespace tenon {

namespace v1 {
class DeviceCode;
class Manifest;
}  // namespace v1

// The Manifest.format_version that this build writes. It also reads the older ones.
inline constexpr uint32_t kManifestVersion = 3;

// What the program calls one of Manifest.devices, such as "cpu:1".
std::string DeviceName(const v1::DeviceCode& device);

// An input error unless the bytes are a manifest of a known version whose blobs have well-formed
// digests. Its bytecode is not checked.
absl::StatusOr<v1::Manifest> ParseManifest(std::string_view bytes);

// The code and the weights that the manifest names: each blob once, in the order of the digests.
std::vector<BlobId> BlobsOf(const v1::Manifest& manifest);

}  // namespace tenon

#endif  // TENON_BASE_FORMATS_MANIFEST_H_
