// The blobs that a message names, and the bytes in it that could be blobs.

#ifndef TENON_SERVER_BLOBS_BLOB_SET_H_
#define TENON_SERVER_BLOBS_BLOB_SET_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/blobs/digest.h"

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

// Replaces each large tensor, module and graph text that is in place within the message by the
// BlobRef of its bytes, which it gives to `take`.
void MoveOutBulk(google::protobuf::Message& message,
                 absl::FunctionRef<void(const BlobId&, std::string_view bytes)> take);

// A fingerprint that MoveOutBulk does not change.
std::string FingerprintOfContent(const google::protobuf::Message& message);

}  // namespace tenon

#endif  // TENON_SERVER_BLOBS_BLOB_SET_H_
