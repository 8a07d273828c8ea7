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
#include "base/blobs/blob_verifier.h"
#include "base/home/data_folder.h"
#include "base/system/file.h"
#include "server/blobs/blob_set.h"
#include "server/blobs/bucket.h"

namespace tenon {

// As a group: the one that has every blob. It is that of a server with no tokens, and of runners.
inline constexpr char kAllBlobs[] = "";

// A server's blobs. With a bucket, that has every blob which a stored job names, and the folder is
// a cache of it. Thread-safe.
//
// Bytes are stored once. A group has a blob if its own folder holds those bytes, as a hard link or
// as a file that its compile worker wrote; or if the bucket has an empty object DIGEST.GROUP_ID.
class BlobStore {
 public:
  struct Options {
    StoreLimit limit;
    int64_t max_blob_bytes = int64_t{32} << 30;
    // Whether its jobs outlast it. It then syncs, and the data folder's limit is its own.
    bool is_durable = true;
  };
  using Source = absl::FunctionRef<absl::Status(ByteSink)>;

  // `bucket` may be null.
  static absl::StatusOr<std::unique_ptr<BlobStore>> Open(DataFolder data,
                                                         std::unique_ptr<Bucket> bucket,
                                                         Options options);

  // It holds the group's blobs that have been gathered, and no others.
  absl::StatusOr<BlobFolder> FolderOf(const std::string& group) const;
  // As far as it knows.
  int64_t bytes() const { return bytes_; }

  // Whether the group has the blob, and every server can get it. One that only the folder had is
  // put in the bucket.
  absl::StatusOr<bool> Has(const BlobId& id, const std::string& group);

  // Gives the group the bytes that `source` gives to its argument, unless they differ from `id` or
  // pass a limit.
  absl::Status Receive(const BlobId& id, const std::string& group, Source source);
  // kNotFound unless the group has it.
  absl::Status Send(const BlobId& id, const std::string& group, ByteSink sink);

  // Brings sound copies into both the group's folder and the bucket, of all that the group has.
  // It then gives kFailedPrecondition if the group lacks any. Only that answer can be trusted: a
  // group's worker can put any file in its folder.
  absl::Status Gather(const BlobSet& set, const std::string& group);
  // Gives a group those of the blobs that the server has.
  absl::Status Grant(const BlobSet& set, const std::string& group);

  // Keeps an artifact from eviction for a while, if the group has it.
  absl::Status KeepAsBaseline(const BlobId& artifact, const std::string& group);

  // Call it when a reader has found a blob to be corrupt: each is hashed again at its next use.
  void Recheck() { local_.Forget(); }

  // Evicts what is over the limit, other than `needed`. Call it at the limit's interval.
  void Sweep(const BlobSet& needed);

 private:
  BlobStore(DataFolder data, BlobFolder folder, std::unique_ptr<Bucket> bucket, Options options);

  const BlobFolder& pool() const { return local_.folder(); }
  StoreLimit Limit() const;

  absl::StatusOr<bool> Owns(const BlobId& id, const std::string& group, const BlobFolder& own);
  absl::Status Give(const BlobId& id, const std::string& group, const BlobFolder& own);
  absl::StatusOr<bool> GatherOne(const BlobId& id, const std::string& group, const BlobFolder& own);
  absl::StatusOr<bool> Publish(const BlobId& id);
  absl::StatusOr<bool> Fetch(const BlobId& id);
  absl::Status Store(const BlobId& id, Source source);
  absl::Status MakeRoom(int64_t bytes);
  absl::StatusOr<bool> IsInBucket(const std::string& name, int64_t size);

  const DataFolder data_;
  BlobVerifier local_;
  const std::unique_ptr<Bucket> bucket_;
  const Options options_;

  std::mutex evicting_;
  std::atomic<int64_t> bytes_ = 0;
  bool has_counted_ = false;

  std::mutex mutex_;
  absl::flat_hash_set<std::string> in_bucket_;  // Since the last sweep.
};

}  // namespace tenon

#endif  // TENON_SERVER_BLOBS_BLOB_STORE_H_
