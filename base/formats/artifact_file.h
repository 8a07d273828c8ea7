// The .tenon file: an artifact in one uncompressed zip archive, whose entries are, in order,
//
//   tenon           "tenon artifact VERSION\n", then the manifest's digest and a newline
//   blobs/DIGEST    the manifest, then each blob that it names, in the order of the digests
//
// Every byte of the artifact is thus under a SHA-256, and equal artifacts give equal files.

#ifndef TENON_BASE_FORMATS_ARTIFACT_FILE_H_
#define TENON_BASE_FORMATS_ARTIFACT_FILE_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/blobs/blob_folder.h"
#include "base/blobs/digest.h"
#include "base/formats/zip_archive.h"
#include "base/system/file.h"

namespace tenon {

// An open .tenon file. For one thread at a time.
class ArtifactFile final : public BlobSource {
 public:
  // Checks every digest. A file that is missing, cut off, corrupt or of a newer version is an input
  // error that names it.
  static absl::StatusOr<ArtifactFile> Open(const std::string& path);

  // The serialised Manifest, and its id, which is the artifact's.
  const std::string& manifest() const { return manifest_; }
  const BlobId& id() const { return blobs_.front(); }

  // The manifest, then the blobs that it names.
  const std::vector<BlobId>& blobs() const { return blobs_; }

  // The bytes of one of blobs().
  absl::StatusOr<MappedFile> Read(const BlobId& blob) const override;

 private:
  ArtifactFile(MappedFile file, ZipReader archive)
      : file_(std::move(file)), archive_(std::move(archive)) {}

  static absl::StatusOr<ArtifactFile> Parse(const MappedFile& file);

  MappedFile file_;
  ZipReader archive_;
  std::string manifest_;
  std::vector<BlobId> blobs_;
};

// Writes the artifact whose manifest is `id`. That, and each blob that it names, must be in
// `blobs`.
absl::Status WriteArtifactFile(const std::string& path, const BlobId& id, const BlobFolder& blobs);

}  // namespace tenon

#endif  // TENON_BASE_FORMATS_ARTIFACT_FILE_H_
