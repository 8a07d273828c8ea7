#include "runner/vm/read_ahead.h"

#include <cstdint>

namespace tenon::runner {
namespace {

// A smaller one is read in about the time that a thread takes to start.
constexpr int64_t kFewestBytes = 256 << 10;
// What is read early adds to the peak memory of a load.
constexpr int64_t kMostBytesAhead = 32 << 20;
constexpr size_t kMostBlobsAhead = 4;

}  // namespace

ReadAhead::ReadAhead(const BlobSource& blobs, std::deque<BlobId> order)
    : blobs_(blobs), waiting_(std::move(order)) {
  std::erase_if(waiting_, [](const BlobId& id) {
    return id.size < kFewestBytes || id.size > kMostBytesAhead;
  });
  StartMore();
}

absl::StatusOr<MappedFile> ReadAhead::Read(const BlobId& id) {
  if (started_.empty() || started_.front().first != id) return blobs_.Read(id);
  absl::StatusOr<MappedFile> file = started_.front().second.get();
  started_.pop_front();
  StartMore();
  return file;
}

void ReadAhead::StartMore() {
  int64_t bytes = 0;
  for (const auto& [id, file] : started_) bytes += id.size;
  for (; !waiting_.empty() && started_.size() < kMostBlobsAhead; waiting_.pop_front()) {
    const BlobId& id = waiting_.front();
    bytes += id.size;
    if (bytes > kMostBytesAhead) return;
    // If the system refuses a thread, the read waits until it is asked for.
    started_.emplace_back(id, std::async([this, id] { return blobs_.Read(id); }));
  }
}

}  // namespace tenon::runner
