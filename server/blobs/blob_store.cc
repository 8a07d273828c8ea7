#include "server/blobs/blob_store.h"

#include <utility>

#include "base/formats/manifest.h"
#include "base/status.h"
#include "base/tensor_proto.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/job.pb.h"

namespace tenon {

void BlobSet::Add(const google::protobuf::Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    const int count = field->is_repeated() ? reflection.FieldSize(message, field) : 1;
    for (int i = 0; i < count; ++i) {
      const auto& part = field->is_repeated() ? reflection.GetRepeatedMessage(message, field, i)
                                              : reflection.GetMessage(message, field);
      if (const auto* blob = google::protobuf::DynamicCastMessage<v1::BlobRef>(&part)) {
        (field->name().ends_with("artifact") ? artifacts : blobs).push_back(FromProto(*blob));
      } else {
        Add(part);
      }
    }
  }
}

BlobStore::BlobStore(BlobFolder folder, std::unique_ptr<Bucket> bucket, Options options)
    : local_(std::move(folder)),
      bucket_(std::move(bucket)),
      options_(std::move(options)),
      folders_(options_.caches) {
  folders_.push_back(local_.folder().path());
}

absl::StatusOr<bool> BlobStore::Has(const BlobId& id) {
  if (bucket_ == nullptr || !IsDigest(id.digest)) return local_.Holds(id);
  TENON_ASSIGN_OR_RETURN(const bool is_shared, IsInBucket(id));
  if (is_shared || !local_.Holds(id)) return is_shared;
  TENON_RETURN_IF_ERROR(bucket_->Put(id.digest, folder().PathOf(id.digest), id.size));
  return true;
}

absl::StatusOr<bool> BlobStore::IsInBucket(const BlobId& id) {
  const std::string key = absl::StrCat(id.digest, id.size);
  if (const std::lock_guard lock(mutex_); in_bucket_.contains(key)) return true;
  TENON_ASSIGN_OR_RETURN(const int64_t size, bucket_->SizeOf(id.digest));
  if (size != id.size) return false;
  const std::lock_guard lock(mutex_);
  in_bucket_.insert(key);
  return true;
}

absl::Status BlobStore::Receive(const BlobId& id,
                                absl::FunctionRef<absl::Status(ByteSink)> source) {
  if (id.size > options_.max_blob_bytes) {
    return InputError("a blob of ", id.size, " bytes is over the server's limit of ",
                      options_.max_blob_bytes, " (--max-blob-size)");
  }
  TENON_RETURN_IF_ERROR(Store(id, source));
  return Has(id).status();
}

absl::Status BlobStore::Store(const BlobId& id, absl::FunctionRef<absl::Status(ByteSink)> source) {
  TENON_RETURN_IF_ERROR(MakeRoom(id.size));
  TENON_ASSIGN_OR_RETURN(const auto file, PendingFile::Create(folder().path()));
  Hasher hasher;
  int64_t size = 0;
  TENON_RETURN_IF_ERROR(source([&](std::string_view bytes) {
    size += std::ssize(bytes);
    hasher.Update(bytes);
    return size <= id.size
               ? file->Append(bytes)
               : absl::DataLossError(absl::StrCat("blob ", id.digest, " came with more than its ",
                                                  id.size, " bytes"));
  }));
  if (const BlobId received{hasher.Finish(), size}; received != id) {
    return absl::DataLossError(absl::StrCat("the upload of blob ", id.digest, " of ", id.size,
                                            " bytes brought ", received.size,
                                            " bytes with the digest ", received.digest));
  }
  TENON_RETURN_IF_ERROR(
      file->Commit(folder().PathOf(id.digest), options_.syncs && bucket_ == nullptr));
  local_.Trust(id);
  return absl::OkStatus();
}

absl::Status BlobStore::MakeRoom(int64_t bytes) {
  const std::lock_guard lock(evicting_);
  const int64_t limit = options_.limit.bytes;
  if (!std::exchange(has_counted_, true) || bytes_ + bytes > limit)
    bytes_ = Evict(folders_, options_.limit, bytes <= limit ? bytes : 0);
  if (bytes_ + bytes > limit) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the server has no room for ", bytes, " more bytes: ", bytes_.load(),
                     " are in use, and its limit is ", limit, " (--store-size)"));
  }
  bytes_ += bytes;
  return absl::OkStatus();
}

absl::StatusOr<bool> BlobStore::Fetch(const BlobId& id) {
  if (local_.Holds(id)) return true;
  if (bucket_ == nullptr || !IsDigest(id.digest)) return false;
  TENON_ASSIGN_OR_RETURN(const bool is_shared, IsInBucket(id));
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

absl::Status BlobStore::Send(const BlobId& id, ByteSink sink) {
  TENON_ASSIGN_OR_RETURN(const bool is_here, Fetch(id));
  if (!is_here)
    return absl::NotFoundError(
        absl::StrCat("the server has no blob ", id.digest, " of ", id.size, " bytes"));
  Hasher hasher;
  TENON_RETURN_IF_ERROR(ReadInPieces(folder().PathOf(id.digest), [&](std::string_view bytes) {
    hasher.Update(bytes);
    return sink(bytes);
  }));
  if (hasher.Finish() == id.digest) return absl::OkStatus();
  local_.Discard(id);
  return absl::DataLossError(absl::StrCat("the server's copy of blob ", id.digest, " was corrupt"));
}

std::vector<BlobId> BlobStore::PartsOf(const BlobId& artifact) const {
  const absl::StatusOr<MappedFile> file = folder().Read(artifact);
  const absl::StatusOr<v1::Manifest> manifest = ParseManifest(file.ok() ? file->bytes() : "");
  return manifest.ok() ? BlobsOf(*manifest) : std::vector<BlobId>();
}

absl::Status BlobStore::Gather(const BlobSet& set) {
  const auto gather = [this](const std::vector<BlobId>& ids) -> absl::Status {
    for (const BlobId& id : ids) {
      TENON_ASSIGN_OR_RETURN(const bool is_here, Fetch(id));
      if (is_here && bucket_ != nullptr) TENON_RETURN_IF_ERROR(Has(id).status());
    }
    return absl::OkStatus();
  };
  TENON_RETURN_IF_ERROR(gather(set.blobs));
  TENON_RETURN_IF_ERROR(gather(set.artifacts));
  for (const BlobId& artifact : set.artifacts) TENON_RETURN_IF_ERROR(gather(PartsOf(artifact)));
  return absl::OkStatus();
}

void BlobStore::Sweep(const BlobSet& needed) {
  absl::flat_hash_set<std::string> used;
  const auto use = [&](const BlobId& id) {
    return used.insert(id.digest).second && folder().Contains(id);
  };
  for (const BlobId& artifact : needed.artifacts) {
    for (const BlobId& part : use(artifact) ? PartsOf(artifact) : std::vector<BlobId>()) use(part);
  }
  for (const BlobId& blob : needed.blobs) use(blob);
  const std::scoped_lock lock(evicting_, mutex_);
  bytes_ = Evict(folders_, options_.limit);
  has_counted_ = true;
  in_bucket_.clear();
}

}  // namespace tenon
