#include "server/held_blobs.h"

#include "absl/strings/escaping.h"
#include "base/formats/manifest.h"
#include "base/formats/tensor_proto.h"
#include "base/status.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon {

absl::StatusOr<BlobId> CheckedBlobId(const v1::BlobRef& blob) {
  BlobId id = FromProto(blob);
  if (!IsDigest(id.digest)) {
    return InputError("\"", absl::CHexEscape(id.digest),
                      "\" is not a SHA-256 digest of 64 lower-case hexadecimal digits");
  }
  if (id.size < 0) return InputError("no blob can have ", blob.size(), " bytes");
  return id;
}

absl::Status RequireBlob(const v1::BlobRef& blob, std::string_view owner, const BlobFolder& blobs) {
  const absl::StatusOr<BlobId> id = CheckedBlobId(blob);
  if (!id.ok()) return Annotate(id.status(), owner);
  if (blobs.Contains(*id)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(owner, " needs blob ", id->digest, " of ", id->size,
                   " bytes, which the server lacks; upload it first"));
}

absl::StatusOr<v1::Manifest> ReadArtifact(const v1::BlobRef& artifact, const BlobFolder& blobs) {
  TENON_RETURN_IF_ERROR(RequireBlob(artifact, "the artifact", blobs));
  TENON_ASSIGN_OR_RETURN(const MappedFile file, blobs.Read(FromProto(artifact)));
  TENON_ASSIGN_OR_RETURN(v1::Manifest manifest, ParseManifest(file.bytes()));
  for (const BlobId& part : BlobsOf(manifest)) {
    TENON_RETURN_IF_ERROR(RequireBlob(ToProto(part), "the artifact", blobs));
  }
  return manifest;
}

}  // namespace tenon
