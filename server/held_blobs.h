// Checks that the server's blob folder holds what a message names.

#ifndef TENON_SERVER_HELD_BLOBS_H_
#define TENON_SERVER_HELD_BLOBS_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "base/blobs/blob_folder.h"

namespace tenon {

namespace v1 {
class BlobRef;
class Manifest;
}  // namespace v1

// The id, or an input error if its digest or size is malformed.
absl::StatusOr<BlobId> CheckedBlobId(const v1::BlobRef& blob);

// Checks that `blobs` holds a blob. A malformed reference is an input error, and a missing blob
// kFailedPrecondition; `owner` says what needs it.
absl::Status RequireBlob(const v1::BlobRef& blob, std::string_view owner, const BlobFolder& blobs);

// An artifact's manifest, having checked that `blobs` holds the whole artifact.
absl::StatusOr<v1::Manifest> ReadArtifact(const v1::BlobRef& artifact, const BlobFolder& blobs);

}  // namespace tenon

#endif  // TENON_SERVER_HELD_BLOBS_H_
