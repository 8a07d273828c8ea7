#ifndef TENON_BASE_BLOBS_BLOB_VERIFIER_H_
#define TENON_BASE_BLOBS_BLOB_VERIFIER_H_

#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "base/blobs/blob_folder.h"

namespace tenon {

// Finds the corrupt blobs of a folder. It hashes each file once, and again if the file changes.
// Thread-safe.
class BlobVerifier {
 public:
  explicit BlobVerifier(BlobFolder folder) : folder_(std::move(folder)) {}

  const BlobFolder& folder() const { return folder_; }

  // Whether the blob is there and matches its digest. A file that does not match is removed.
  bool Holds(const BlobId& id);

  // Calls `work`, on a few threads, for each large blob that it has not yet hashed. So a caller
  // that is about to ask for many can have them hashed side by side.
  void ForEachUnchecked(std::span<const BlobId> ids, absl::FunctionRef<void(const BlobId&)> work);

  // Marks a file as checked, when the caller has just computed its digest.
  void Trust(const BlobId& id);
  void Discard(const BlobId& id);

  // Makes Holds hash every file again. Call it when a reader has found damage that left a file's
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
