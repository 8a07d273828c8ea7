#include "server/blobs/blob_store.h"

#include <unistd.h>

#include <utility>

#include "base/blobs/blob_links.h"
#include "base/formats/manifest.h"
#include "base/status.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon {
namespace {

// The name of the object which says that a group has a blob.
std::string MarkOf(const BlobId& id, const std::string& group) {
  return absl::StrCat(id.digest, ".", GroupId(group));
}

std::vector<BlobId> PartsOf(const BlobId& artifact, const BlobFolder& folder) {
  const absl::StatusOr<MappedFile> file = folder.Read(artifact);
  const absl::StatusOr<v1::Manifest> manifest = ParseManifest(file.ok() ? file->bytes() : "");
  return manifest.ok() ? BlobsOf(*manifest) : std::vector<BlobId>();
}

// Passes on what `source` gives, and gives kDataLoss unless that is the blob.
absl::Status Verify(const BlobId& id, BlobStore::Source source, ByteSink sink) {
  Hasher hasher;
  int64_t size = 0;
  TENON_RETURN_IF_ERROR(source([&](std::string_view bytes) {
    size += std::ssize(bytes);
    hasher.Update(bytes);
    return size <= id.size
               ? sink(bytes)
               : absl::DataLossError(absl::StrCat("blob ", id.digest, " came with more than its ",
                                                  id.size, " bytes"));
  }));
  const BlobId received{hasher.Finish(), size};
  if (received == id) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("the upload of blob ", id.digest, " of ", id.size,
                                          " bytes brought ", received.size,
                                          " bytes with the digest ", received.digest));
}

}  // namespace

BlobStore::BlobStore(DataFolder data, BlobFolder folder, std::unique_ptr<Bucket> bucket,
                     Options options)
    : data_(std::move(data)),
      local_(std::move(folder)),
      bucket_(std::move(bucket)),
      options_(options) {}

absl::StatusOr<std::unique_ptr<BlobStore>> BlobStore::Open(DataFolder data,
                                                           std::unique_ptr<Bucket> bucket,
                                                           Options options) {
  TENON_ASSIGN_OR_RETURN(BlobFolder folder, data.BlobsOf(kAllBlobs));
  if (options.is_durable) TENON_RETURN_IF_ERROR(data.PublishLimit(options.limit));
  return std::unique_ptr<BlobStore>(
      new BlobStore(std::move(data), std::move(folder), std::move(bucket), options));
}

// What a group has.

absl::StatusOr<BlobFolder> BlobStore::FolderOf(const std::string& group) const {
  return group == kAllBlobs ? pool() : data_.BlobsOf(group);
}

absl::StatusOr<bool> BlobStore::Has(const BlobId& id, const std::string& group) {
  TENON_ASSIGN_OR_RETURN(const BlobFolder own, FolderOf(group));
  TENON_ASSIGN_OR_RETURN(const bool owns, Owns(id, group, own));
  return owns ? Publish(id) : false;
}

absl::Status BlobStore::Receive(const BlobId& id, const std::string& group, Source source) {
  if (id.size > options_.max_blob_bytes) {
    return InputError("a blob of ", id.size, " bytes is over the server's limit of ",
                      options_.max_blob_bytes, " (--max-blob-size)");
  }
  TENON_RETURN_IF_ERROR(Store(id, source));
  TENON_RETURN_IF_ERROR(Publish(id).status());
  TENON_ASSIGN_OR_RETURN(const BlobFolder own, FolderOf(group));
  return Give(id, group, own);
}

absl::Status BlobStore::Send(const BlobId& id, const std::string& group, ByteSink sink) {
  TENON_ASSIGN_OR_RETURN(const BlobFolder own, FolderOf(group));
  TENON_ASSIGN_OR_RETURN(const bool owns, Owns(id, group, own));
  TENON_ASSIGN_OR_RETURN(const bool is_here, owns ? Fetch(id) : false);
  if (!is_here)
    return absl::NotFoundError(
        absl::StrCat("the server has no blob ", id.digest, " of ", id.size, " bytes"));
  Hasher hasher;
  TENON_RETURN_IF_ERROR(ReadInPieces(pool().PathOf(id.digest), [&](std::string_view bytes) {
    hasher.Update(bytes);
    return sink(bytes);
  }));
  if (hasher.Finish() == id.digest) return absl::OkStatus();
  local_.Discard(id);
  return absl::DataLossError(absl::StrCat("the server's copy of blob ", id.digest, " was corrupt"));
}

absl::Status BlobStore::Gather(const BlobSet& set, const std::string& group) {
  TENON_ASSIGN_OR_RETURN(const BlobFolder own, FolderOf(group));
  absl::Status lack;
  const auto gather = [&](const std::vector<BlobId>& ids) -> absl::Status {
    // Whatever fails here fails again below.
    local_.ForEachUnchecked(ids, [&](const BlobId& id) {
      if (own.Contains(id)) GatherOne(id, group, own).IgnoreError();
    });
    for (const BlobId& id : ids) {
      TENON_ASSIGN_OR_RETURN(const bool is_here, GatherOne(id, group, own));
      if (is_here || !IsDigest(id.digest)) continue;
      lack.Update(absl::FailedPreconditionError(
          absl::StrCat("the job needs blob ", id.digest, " of ", id.size,
                       " bytes, which the server lacks; upload it first")));
    }
    return absl::OkStatus();
  };
  TENON_RETURN_IF_ERROR(gather(set.blobs));
  TENON_RETURN_IF_ERROR(gather(set.artifacts));
  for (const BlobId& artifact : set.artifacts)
    TENON_RETURN_IF_ERROR(gather(PartsOf(artifact, pool())));
  return lack;
}

absl::StatusOr<bool> BlobStore::GatherOne(const BlobId& id, const std::string& group,
                                          const BlobFolder& own) {
  TENON_ASSIGN_OR_RETURN(const bool owns, Owns(id, group, own));
  if (!owns) return false;
  TENON_ASSIGN_OR_RETURN(const bool is_here, Fetch(id));
  if (!is_here) {
    // Fetch may have just found it corrupt, and the link would keep those bytes.
    if (group != kAllBlobs) unlink(own.PathOf(id.digest).c_str());
    return false;
  }
  if (bucket_ != nullptr) TENON_RETURN_IF_ERROR(Publish(id).status());
  TENON_RETURN_IF_ERROR(Give(id, group, own));
  return true;
}

absl::Status BlobStore::Grant(const BlobSet& set, const std::string& group) {
  if (group == kAllBlobs) return absl::OkStatus();
  TENON_ASSIGN_OR_RETURN(const BlobFolder own, FolderOf(group));
  std::vector<BlobId> ids = set.blobs;
  for (const BlobId& artifact : set.artifacts) {
    TENON_RETURN_IF_ERROR(Fetch(artifact).status());
    ids.push_back(artifact);
    std::ranges::copy(PartsOf(artifact, pool()), std::back_inserter(ids));
  }
  for (const BlobId& id : ids) {
    if (!IsDigest(id.digest)) continue;
    TENON_ASSIGN_OR_RETURN(const bool is_shared,
                           bucket_ == nullptr ? false : IsInBucket(id.digest, id.size));
    if (is_shared || pool().Contains(id)) TENON_RETURN_IF_ERROR(Give(id, group, own));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> BlobStore::Owns(const BlobId& id, const std::string& group,
                                     const BlobFolder& own) {
  if (group == kAllBlobs) return true;
  if (!IsDigest(id.digest)) return false;
  if (own.Contains(id)) {
    if (IsLinked(pool(), own, id)) return true;
    // The group's worker wrote it, under any name that it liked. Only the bytes prove anything.
    const std::string path = own.PathOf(id.digest);
    absl::Status stored = Store(id, [&](ByteSink sink) { return ReadInPieces(path, sink); });
    if (stored.ok()) {
      TENON_RETURN_IF_ERROR(Give(id, group, own));
      return true;
    }
    if (!absl::IsDataLoss(stored) && !absl::IsNotFound(stored)) return stored;
    unlink(path.c_str());
  }
  return bucket_ == nullptr ? false : IsInBucket(MarkOf(id, group), 0);
}

absl::Status BlobStore::Give(const BlobId& id, const std::string& group, const BlobFolder& own) {
  if (group == kAllBlobs) return absl::OkStatus();
  if (pool().Contains(id))
    TENON_RETURN_IF_ERROR(Link(pool(), own, id, options_.is_durable && bucket_ == nullptr));
  if (bucket_ == nullptr) return absl::OkStatus();
  TENON_ASSIGN_OR_RETURN(const bool is_marked, IsInBucket(MarkOf(id, group), 0));
  if (is_marked) return absl::OkStatus();
  TENON_ASSIGN_OR_RETURN(const auto empty, PendingFile::Create(data_.path()));
  return bucket_->Put(MarkOf(id, group), empty->path(), 0);
}

// The bytes.

absl::StatusOr<bool> BlobStore::Publish(const BlobId& id) {
  if (bucket_ == nullptr || !IsDigest(id.digest)) return local_.Holds(id);
  TENON_ASSIGN_OR_RETURN(const bool is_shared, IsInBucket(id.digest, id.size));
  if (is_shared || !local_.Holds(id)) return is_shared;
  TENON_RETURN_IF_ERROR(bucket_->Put(id.digest, pool().PathOf(id.digest), id.size));
  return true;
}

absl::StatusOr<bool> BlobStore::IsInBucket(const std::string& name, int64_t size) {
  const std::string key = absl::StrCat(name, " ", size);
  if (const std::lock_guard lock(mutex_); in_bucket_.contains(key)) return true;
  TENON_ASSIGN_OR_RETURN(const int64_t found, bucket_->SizeOf(name));
  if (found != size) return false;
  const std::lock_guard lock(mutex_);
  in_bucket_.insert(key);
  return true;
}

absl::StatusOr<bool> BlobStore::Fetch(const BlobId& id) {
  if (local_.Holds(id)) return true;
  if (bucket_ == nullptr || !IsDigest(id.digest)) return false;
  TENON_ASSIGN_OR_RETURN(const bool is_shared, IsInBucket(id.digest, id.size));
  if (!is_shared) return false;
  absl::Status status = Store(id, [&](ByteSink sink) { return bucket_->Get(id.digest, sink); });
  if (status.ok()) return true;
  if (!absl::IsDataLoss(status) && !absl::IsNotFound(status)) return status;
  // It must be seen to be missing, or nobody would send it again.
  if (absl::IsDataLoss(status)) TENON_RETURN_IF_ERROR(bucket_->Delete(id.digest));
  const std::lock_guard lock(mutex_);
  in_bucket_.clear();
  return false;
}

absl::Status BlobStore::Store(const BlobId& id, Source source) {
  if (local_.Holds(id))
    return Verify(id, source, [](std::string_view) { return absl::OkStatus(); });
  TENON_RETURN_IF_ERROR(MakeRoom(id.size));
  TENON_RETURN_IF_ERROR(MakePrivateFolder(pool().path()));  // Someone may have removed it.
  TENON_ASSIGN_OR_RETURN(const auto file, PendingFile::Create(pool().path()));
  TENON_RETURN_IF_ERROR(
      Verify(id, source, [&](std::string_view bytes) { return file->Append(bytes); }));
  TENON_RETURN_IF_ERROR(
      file->Commit(pool().PathOf(id.digest), options_.is_durable && bucket_ == nullptr));
  local_.Trust(id);
  return absl::OkStatus();
}

// The limit.

StoreLimit BlobStore::Limit() const {
  return options_.is_durable ? options_.limit : data_.EffectiveLimit(options_.limit);
}

absl::Status BlobStore::MakeRoom(int64_t bytes) {
  const StoreLimit limit = Limit();
  const std::lock_guard lock(evicting_);
  if (!std::exchange(has_counted_, true) || bytes_ + bytes > limit.bytes)
    bytes_ = data_.Evict(limit, bytes <= limit.bytes ? bytes : 0);
  if (bytes_ + bytes > limit.bytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the server has no room for ", bytes, " more bytes: ", bytes_.load(),
                     " are in use, and its limit is ", limit.bytes, " (--store-size)"));
  }
  bytes_ += bytes;
  return absl::OkStatus();
}

absl::Status BlobStore::KeepAsBaseline(const BlobId& artifact, const std::string& group) {
  TENON_ASSIGN_OR_RETURN(const BlobFolder own, FolderOf(group));
  if (!own.Contains(artifact)) return absl::OkStatus();
  std::vector<BlobId> blobs = PartsOf(artifact, pool());
  blobs.insert(blobs.begin(), artifact);
  return data_.KeepAsBaseline(blobs);
}

void BlobStore::Sweep(const BlobSet& needed) {
  absl::flat_hash_set<std::string> used;
  const auto use = [&](const BlobId& id) {
    return used.insert(id.digest).second && pool().Contains(id);
  };
  for (const BlobId& artifact : needed.artifacts) {
    if (!use(artifact)) continue;
    for (const BlobId& part : PartsOf(artifact, pool())) use(part);
  }
  for (const BlobId& blob : needed.blobs) use(blob);
  const std::scoped_lock lock(evicting_, mutex_);
  bytes_ = data_.Evict(Limit());
  has_counted_ = true;
  in_bucket_.clear();
}

}  // namespace tenon
