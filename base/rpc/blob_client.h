#ifndef TENON_BASE_RPC_BLOB_CLIENT_H_
#define TENON_BASE_RPC_BLOB_CLIENT_H_

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/blobs/blob_folder.h"
#include "base/blobs/digest.h"
#include "base/system/file.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace tenon {

// Moves blobs to and from a server's Blobs service. Thread-safe, and cheap to copy.
class BlobClient {
 public:
  // A call that has not ended by `deadline` gives kDeadlineExceeded.
  explicit BlobClient(std::shared_ptr<grpc::Channel> channel,
                      absl::Time deadline = absl::InfiniteFuture())
      : channel_(std::move(channel)), deadline_(deadline) {}

  // Those of `ids` that the server lacks.
  absl::StatusOr<std::vector<BlobId>> FindMissing(std::span<const BlobId> ids) const;

  // Sends `bytes`, whose id is `id`, whether or not the server has them.
  absl::Status Upload(const BlobId& id, std::string_view bytes) const;
  // Sends those of `ids` that the server lacks.
  absl::Status Push(std::span<const BlobId> ids, const BlobFolder& folder) const;

  // Gives `sink` each chunk in turn. The digest can be checked only after the last, so the bytes
  // must not be trusted unless the result is OK.
  absl::Status Download(const BlobId& id, ByteSink sink) const;
  // The whole blob, in memory.
  absl::StatusOr<std::string> Get(const BlobId& id) const;
  // Downloads those of `ids` that `folder` lacks.
  absl::Status Pull(std::span<const BlobId> ids, const BlobFolder& folder) const;

 private:
  // Sends the chunks that `source` gives to its argument.
  absl::Status Stream(const BlobId& id, absl::FunctionRef<absl::Status(ByteSink)> source) const;

  std::shared_ptr<grpc::Channel> channel_;
  absl::Time deadline_;
};

}  // namespace tenon

#endif  // TENON_BASE_RPC_BLOB_CLIENT_H_
