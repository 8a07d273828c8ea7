#ifndef TENON_SERVER_BLOBS_BLOB_STORE_H_
#define TENON_SERVER_BLOBS_BLOB_STORE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "base/eviction.h"
#include "base/file.h"
#include "base/sound_blobs.h"
#include "server/blobs/bucket.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace tenon {

// Some blobs, and some artifacts, each of which stands for its manifest and all that that names.
struct BlobSet {
  // Adds every BlobRef within the message.
  void Add(const google::protobuf::Message& message);

  std::vector<BlobId> blobs;
  std::vector<BlobId> artifacts;
};

// A server's blobs. With a bucket, that has every blob which a stored job names, and the folder is
// a cache of it. Thread-safe.
class BlobStore {
 public:
  struct Options {
    std::vector<std::string> caches;  // Further folders that count toward the limit.
    StoreLimit limit;
    int64_t max_blob_bytes = int64_t{32} << 30;
    bool syncs = true;
  };

  // `bucket` may be null.
  BlobStore(BlobFolder folder, std::unique_ptr<Bucket> bucket, Options options);

  const BlobFolder& folder() const { return local_.folder(); }
  // As far as it knows.
  int64_t bytes() const { return bytes_; }

  // Whether every server can get the blob. One that only the folder had is put in the bucket.
  absl::StatusOr<bool> Has(const BlobId& id);

  // Keeps the bytes that `source` gives to its argument, unless they differ from `id` or pass a
  // limit.
  absl::Status Receive(const BlobId& id, absl::FunctionRef<absl::Status(ByteSink)> source);
  absl::Status Send(const BlobId& id, ByteSink sink);

  // Brings sound copies into both the folder and the bucket, of all that either has.
  absl::Status Gather(const BlobSet& set);

  // Evicts what is over the limit, other than `needed`. Call it at the limit's interval.
  void Sweep(const BlobSet& needed);

 private:
  std::vector<BlobId> PartsOf(const BlobId& artifact) const;
  absl::StatusOr<bool> Fetch(const BlobId& id);
  absl::Status Store(const BlobId& id, absl::FunctionRef<absl::Status(ByteSink)> source);
  absl::Status MakeRoom(int64_t bytes);
  absl::StatusOr<bool> IsInBucket(const BlobId& id);

  SoundBlobs local_;
  const std::unique_ptr<Bucket> bucket_;
  const Options options_;
  std::vector<std::string> folders_;

  std::mutex evicting_;
  std::atomic<int64_t> bytes_ = 0;
  bool has_counted_ = false;

  std::mutex mutex_;
  absl::flat_hash_set<std::string> in_bucket_;  // Since the last sweep.
};

}  // namespace tenon

#endif  // TENON_SERVER_BLOBS_BLOB_STORE_H_
