#include "base/blobs/blob_verifier.h"

#include <sys/stat.h>
#include <unistd.h>

#include <vector>

#include "absl/log/log.h"
#include "absl/time/time.h"
#include "base/system/parallel.h"

namespace tenon {
namespace {

constexpr size_t kMaxRemembered = 20'000;
// A smaller one is hashed in about the time that a thread takes to start.
constexpr int64_t kLargeBytes = 256 << 10;
constexpr size_t kThreads = 4;

}  // namespace

bool BlobVerifier::Holds(const BlobId& id) {
  if (!folder_.Contains(id)) return false;
  {
    const Version version = VersionOf(id);
    const std::lock_guard lock(mutex_);
    if (const auto known = checked_.find(id.digest);
        known != checked_.end() && known->second == version)
      return true;
  }
  Hasher hasher;
  const absl::Status read = ReadInPieces(folder_.PathOf(id.digest), [&](std::string_view piece) {
    hasher.Update(piece);
    return absl::OkStatus();
  });
  if (!read.ok()) return false;
  const bool is_sound = hasher.Finish() == id.digest;
  is_sound ? Trust(id) : Discard(id);
  return is_sound;
}

void BlobVerifier::ForEachUnchecked(std::span<const BlobId> ids,
                                    absl::FunctionRef<void(const BlobId&)> work) {
  std::vector<BlobId> unchecked;
  {
    const std::lock_guard lock(mutex_);
    std::ranges::copy_if(ids, std::back_inserter(unchecked), [&](const BlobId& id) {
      return id.size >= kLargeBytes && !checked_.contains(id.digest);
    });
  }
  ParallelFor(unchecked.size(), kThreads, [&](size_t i) { work(unchecked[i]); });
}

void BlobVerifier::Trust(const BlobId& id) {
  const Version version = VersionOf(id);
  const std::lock_guard lock(mutex_);
  if (checked_.size() >= kMaxRemembered) checked_.clear();
  checked_[id.digest] = version;
}

void BlobVerifier::Discard(const BlobId& id) {
  LOG(WARNING) << "blob " << id.digest << " is corrupt, and is removed";
  unlink(folder_.PathOf(id.digest).c_str());
}

void BlobVerifier::Forget() {
  const std::lock_guard lock(mutex_);
  checked_.clear();
}

BlobVerifier::Version BlobVerifier::VersionOf(const BlobId& id) const {
  struct stat info{};
  stat(folder_.PathOf(id.digest).c_str(), &info);
  return {info.st_ino, absl::ToUnixNanos(absl::TimeFromTimespec(info.st_mtim))};
}

}  // namespace tenon
