#ifndef TENON_SERVER_BLOBS_BUCKET_H_
#define TENON_SERVER_BLOBS_BUCKET_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/system/file.h"

namespace tenon {

// Objects under a prefix of an S3-compatible store. Thread-safe. A request whose failure may pass
// is made again, with backoff, for 45 s, and is then kUnavailable. Large objects travel in parts,
// of which one at a time is in memory.
//
// The credentials, the region and the endpoint come from the variables and files that Amazon's own
// tools read, and credentials that expire are renewed.
class Bucket {
 public:
  // `url` is s3://BUCKET or s3://BUCKET/PREFIX. The bucket must exist.
  static absl::StatusOr<std::unique_ptr<Bucket>> Open(std::string_view url);

  ~Bucket();

  // -1 if there is no such object.
  absl::StatusOr<int64_t> SizeOf(const std::string& name);
  // `sink` gets each byte once, however often a request is made again.
  absl::Status Get(const std::string& name, ByteSink sink);
  absl::Status Put(const std::string& name, const std::string& path, int64_t size);
  absl::Status Delete(const std::string& name);

 private:
  class Service;

  Bucket(std::string name, std::string prefix);

  // A request of the SDK's about one object.
  template <typename Request>
  Request About(const std::string& name) const;
  absl::Status PutInParts(const std::string& name, const std::string& upload,
                          const std::string& path, int64_t size);

  const std::string name_;
  const std::string prefix_;  // Of every object's key.
  const std::unique_ptr<Service> service_;
};

}  // namespace tenon

#endif  // TENON_SERVER_BLOBS_BUCKET_H_
