#include "base/blobs/digest.h"

#include <openssl/evp.h>

#include "absl/log/check.h"
#include "absl/strings/escaping.h"

namespace tenon {
namespace {

constexpr size_t kDigestBytes = 32;

}  // namespace

Hasher::Hasher() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  CHECK(context_ != nullptr && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

void Hasher::Update(std::string_view bytes) {
  CHECK_EQ(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()), 1);
}

std::string Hasher::Finish() {
  std::string raw(kDigestBytes, '\0');
  CHECK_EQ(EVP_DigestFinal_ex(context_.get(), reinterpret_cast<uint8_t*>(raw.data()), nullptr), 1);
  return absl::BytesToHexString(raw);
}

std::string Digest(std::string_view bytes) {
  Hasher hasher;
  hasher.Update(bytes);
  return hasher.Finish();
}

bool IsDigest(std::string_view text) {
  return text.size() == 2 * kDigestBytes &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace tenon
