// Content digests: SHA-256, as 64 lower-case hexadecimal digits.

#ifndef TENON_BASE_BLOBS_DIGEST_H_
#define TENON_BASE_BLOBS_DIGEST_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace tenon {

// Names a run of bytes by its content.
struct BlobId {
  std::string digest;
  int64_t size = 0;

  bool operator==(const BlobId&) const = default;
};

// Digests bytes that arrive in pieces.
class Hasher {
 public:
  Hasher();

  void Update(std::string_view bytes);
  // The digest of all the pieces. The hasher cannot be used afterwards.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string Digest(std::string_view bytes);

// Whether `text` has the form of a digest, and so is safe as a file name.
bool IsDigest(std::string_view text);

}  // namespace tenon

#endif  // TENON_BASE_BLOBS_DIGEST_H_
