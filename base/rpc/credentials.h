#ifndef TENON_BASE_RPC_CREDENTIALS_H_
#define TENON_BASE_RPC_CREDENTIALS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace tenon {

// What a client or a runner shows to a server, and asks of it.
struct Credentials {
  // From the files that --token-file and --tls-ca name. With no token file, the token is
  // TENON_TOKEN.
  static absl::StatusOr<Credentials> Read(const std::string& token_file,
                                          const std::string& tls_ca_file);

  std::string token;  // Empty for none.
  // The certificate authorities to trust for the server, in PEM. Empty for no TLS.
  std::string tls_ca;
};

// Reads a certificate, a key or a token. The path may name a pipe.
absl::StatusOr<std::string> ReadSecretFile(const std::string& path);

}  // namespace tenon

#endif  // TENON_BASE_RPC_CREDENTIALS_H_
