#ifndef TENON_SERVER_BLOBS_BUCKET_H_
#define TENON_SERVER_BLOBS_BUCKET_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/file.h"

namespace tenon {

// Objects under a prefix of an S3-compatible store. Thread-safe. A failure that may pass is
// kUnavailable.
//
// The environment gives AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and may give
// AWS_SESSION_TOKEN, AWS_REGION, AWS_CA_BUNDLE and, for a store that is not Amazon's,
// AWS_ENDPOINT_URL.
class Bucket {
 public:
  // `url` is s3://BUCKET or s3://BUCKET/PREFIX. The bucket must exist.
  static absl::StatusOr<std::unique_ptr<Bucket>> Open(std::string_view url);

  // -1 if there is no such object.
  absl::StatusOr<int64_t> SizeOf(const std::string& name);
  absl::Status Get(const std::string& name, ByteSink sink);
  // A large file goes in parts, of which one at a time is in memory.
  absl::Status Put(const std::string& name, const std::string& path, int64_t size);
  absl::Status Delete(const std::string& name);

 private:
  struct Response {
    std::string body;
    std::string etag;
    int64_t size = 0;
  };
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  Bucket() = default;

  // With a `sink`, the body of a success goes there.
  absl::StatusOr<Response> Send(const std::string& method, const std::string& url,
                                std::string_view body = "", const ByteSink* sink = nullptr);
  absl::Status PutInParts(const std::string& url, const std::string& upload,
                          const std::string& path, int64_t size);
  Handle TakeHandle();

  std::string prefix_;  // Of every object's URL.
  std::string signature_;
  std::string key_;
  std::string secret_;
  std::string session_;
  std::string certificates_;

  std::mutex mutex_;
  std::vector<Handle> idle_;  // They keep their connections.
};

}  // namespace tenon

#endif  // TENON_SERVER_BLOBS_BUCKET_H_
