// Bytes that a job needs on the server, and that the client can supply.

#ifndef TENON_CLIENT_LOCAL_BLOB_H_
#define TENON_CLIENT_LOCAL_BLOB_H_

#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "base/blobs/digest.h"
#include "base/system/file.h"

namespace tenon {

struct LocalBlob {
  // A blob of `bytes`, which must outlive it unless `owner` keeps them alive.
  static LocalBlob Of(std::string_view bytes, std::shared_ptr<const void> owner = nullptr) {
    return {{Digest(bytes), std::ssize(bytes)},
            [bytes, owner = std::move(owner)](ByteSink sink) { return sink(bytes); }};
  }

  BlobId id;
  // Calls its argument once, with all the bytes. They need be in memory only meanwhile.
  std::function<absl::Status(ByteSink)> lend;
};

}  // namespace tenon

#endif  // TENON_CLIENT_LOCAL_BLOB_H_
