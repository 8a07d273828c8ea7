// The file of a server's tokens: a line "tenon tokens 2", and then "NAME ROLE GROUP DIGEST" for
// each. Only the SHA-256 of a secret is kept. Version 1, which is only read, has no admins and no
// GROUP: each token's group is its name.

#ifndef TENON_BASE_RPC_TOKENS_H_
#define TENON_BASE_RPC_TOKENS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace tenon {

inline constexpr char kClientRole[] = "client";
inline constexpr char kRunnerRole[] = "runner";
inline constexpr char kAdminRole[] = "admin";  // A client that sees every group's jobs.

struct Token {
  std::string name;
  std::string role;
  std::string group;
  std::string digest;
};

absl::StatusOr<std::vector<Token>> ReadTokens(const std::string& path);

// Adds a token, whose digest it chooses, and returns the secret. It makes the file if that is
// missing.
absl::StatusOr<std::string> CreateToken(const std::string& path, Token token);
absl::Status RevokeToken(const std::string& path, const std::string& name);

}  // namespace tenon

#endif  // TENON_BASE_RPC_TOKENS_H_
