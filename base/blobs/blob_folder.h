// Content-addressed bytes on a local disk.

#ifndef TENON_BASE_BLOBS_BLOB_FOLDER_H_
#define TENON_BASE_BLOBS_BLOB_FOLDER_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "base/blobs/digest.h"
#include "base/system/file.h"

namespace tenon {

// Somewhere to read blobs from.
class BlobSource {
 public:
  virtual ~BlobSource() = default;

  virtual absl::StatusOr<MappedFile> Read(const BlobId& id) const = 0;
};

// A folder of files, each named by its digest. Files arrive by rename and never change, so any
// number of threads and processes may share one. Cheap to copy.
class BlobFolder final : public BlobSource {
 public:
  // Makes the folder if it is missing.
  static absl::StatusOr<BlobFolder> Open(std::string path);

  // The same folder, whose Read gives a copy in memory. A copy cannot change, whereas a mapping
  // would show later damage to the file, or raise SIGBUS.
  BlobFolder Copying() const;

  const std::string& path() const { return path_; }

  // Whether a blob of this digest and size is there. That counts as a use of it, for eviction.
  bool Contains(const BlobId& id) const;

  // kNotFound if the blob is not there; kDataLoss if its size or its digest is wrong.
  absl::StatusOr<MappedFile> Read(const BlobId& id) const override;

  absl::StatusOr<BlobId> Write(std::string_view bytes) const;

  // Where the blob with this digest belongs. The digest must pass IsDigest.
  std::string PathOf(std::string_view digest) const;

 private:
  explicit BlobFolder(std::string path) : path_(std::move(path)) {}

  std::string path_;
  bool copies_ = false;
};

}  // namespace tenon

#endif  // TENON_BASE_BLOBS_BLOB_FOLDER_H_
