#include "base/formats/manifest.h"

#include <algorithm>
#include <tuple>

#include "base/formats/tensor_proto.h"
#include "base/status.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon {

std::string DeviceName(const v1::DeviceCode& device) {
  return device.name().empty() ? "cpu:0" : device.name();
}

absl::StatusOr<v1::Manifest> ParseManifest(std::string_view bytes) {
  v1::Manifest manifest;
  if (!manifest.ParseFromString(bytes) || manifest.format_version() == 0) {
    return InputError("the artifact's manifest is corrupt, or is not a tenon.v1.Manifest");
  }
  if (manifest.format_version() > kManifestVersion) {
    return Unsupported("the artifact has format version ", manifest.format_version(),
                       ", and this Tenon reads up to version ", kManifestVersion,
                       "; upgrade Tenon, or compile the model again");
  }
  for (const BlobId& blob : BlobsOf(manifest)) {
    if (!IsDigest(blob.digest) || blob.size < 0) {
      return InputError("the artifact's manifest names a blob by a malformed digest or size");
    }
  }
  return manifest;
}

std::vector<BlobId> BlobsOf(const v1::Manifest& manifest) {
  std::vector<BlobId> blobs;
  for (const v1::DeviceCode& device : manifest.devices()) {
    if (device.has_library()) blobs.push_back(FromProto(device.library()));
  }
  for (const v1::Tensor& constant : manifest.program().constants()) {
    if (constant.has_blob()) blobs.push_back(FromProto(constant.blob()));
  }
  for (const v1::Port& input : manifest.signature().inputs()) {
    if (input.bound_value().has_blob()) blobs.push_back(FromProto(input.bound_value().blob()));
  }
  std::ranges::sort(blobs, {}, [](const BlobId& id) { return std::tie(id.digest, id.size); });
  blobs.erase(std::ranges::unique(blobs).begin(), blobs.end());
  return blobs;
}

}  // namespace tenon
