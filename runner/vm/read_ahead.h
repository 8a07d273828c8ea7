#ifndef TENON_RUNNER_VM_READ_AHEAD_H_
#define TENON_RUNNER_VM_READ_AHEAD_H_

#include <deque>
#include <future>
#include <utility>

#include "absl/status/statusor.h"
#include "base/blobs/blob_folder.h"

namespace tenon::runner {

// Reads and verifies the next few large blobs on other threads, while their reader prepares one.
class ReadAhead {
 public:
  // `blobs` must outlive it, and be thread-safe. `order` has those that will likely be asked for.
  ReadAhead(const BlobSource& blobs, std::deque<BlobId> order);

  absl::StatusOr<MappedFile> Read(const BlobId& id);

 private:
  void StartMore();

  const BlobSource& blobs_;
  std::deque<BlobId> waiting_;
  std::deque<std::pair<BlobId, std::future<absl::StatusOr<MappedFile>>>> started_;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_READ_AHEAD_H_
