#ifndef TENON_BASE_BLOBS_BLOB_VERIFIER_H_
#define TENON_BASE_BLOBS_BLOB_VERIFIER_H_

#include <cstdint>
#include <mutex>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/blobs/blob_folder.h"

namespace tenon {

// Finds the blobs of a folder that have gone bad. It reads each file once, and again if that
// changes. Thread-safe.
class BlobVerifier {
 public:
  explicit BlobVerifier(BlobFolder folder) : folder_(std::move(folder)) {}

  const BlobFolder& folder() const { return folder_; }

  // Whether the blob is there, with its digest. A file that has another is removed.
  bool Holds(const BlobId& id);

  // For a file whose digest the caller has just computed.
  void Trust(const BlobId& id);
  void Discard(const BlobId& id);

  // Has Holds read every file again. Call it when a reader has found damage that left a file's
  // size and time as they were.
  void Forget();

 private:
  // A file's inode, and the time of its last change.
  using Version = std::pair<uint64_t, int64_t>;

  Version VersionOf(const BlobId& id) const;

  const BlobFolder folder_;
  std::mutex mutex_;
  absl::flat_hash_map<std::string, Version> checked_;
};

}  // namespace tenon

#endif  // TENON_BASE_BLOBS_BLOB_VERIFIER_H_
