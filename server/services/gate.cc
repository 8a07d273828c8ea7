#include "server/services/gate.h"

#include <sys/stat.h>

#include <algorithm>

#include "absl/log/log.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/digest.h"
#include "base/status.h"
#include "grpcpp/server_context.h"

namespace tenon {

absl::StatusOr<std::unique_ptr<Gate>> Gate::Open(std::string path) {
  std::unique_ptr<Gate> gate(new Gate(std::move(path)));
  if (!gate->path_.empty()) TENON_RETURN_IF_ERROR(gate->Refresh());
  return gate;
}

absl::Status Gate::Refresh() {
  struct stat info{};
  const bool exists = stat(path_.c_str(), &info) == 0;
  const decltype(version_) version(info.st_ino, info.st_size,
                                   absl::ToUnixNanos(absl::TimeFromTimespec(info.st_ctim)));
  if (exists && version == version_) return absl::OkStatus();
  TENON_ASSIGN_OR_RETURN(const std::vector<Token> tokens, ReadTokens(path_));
  by_digest_.clear();
  for (const Token& token : tokens) by_digest_[token.digest] = token;
  version_ = version;
  return absl::OkStatus();
}

absl::StatusOr<std::string> Gate::Admit(const grpc::ServerContextBase& call,
                                        std::initializer_list<std::string_view> roles) {
  if (admits_everyone()) return "";
  const auto header = call.client_metadata().find("authorization");
  if (header == call.client_metadata().end())
    return absl::UnauthenticatedError("the server needs a token; give --token-file or TENON_TOKEN");
  return Admit(absl::StripPrefix({header->second.data(), header->second.size()}, "Bearer "), roles);
}

absl::StatusOr<std::string> Gate::Admit(std::string_view secret,
                                        std::initializer_list<std::string_view> roles) {
  if (admits_everyone()) return "";
  // The time that the search takes tells of the digest alone, which is no help in finding a secret.
  const std::string digest = Digest(secret);
  const std::lock_guard lock(mutex_);
  if (const absl::Status status = Refresh(); !status.ok()) {
    LOG_EVERY_N_SEC(ERROR, 10) << status.message();
    return absl::UnavailableError("the server cannot read its tokens");
  }
  const auto token = by_digest_.find(digest);
  if (token == by_digest_.end())
    return absl::UnauthenticatedError("the server does not know this token, or it is revoked");
  if (std::ranges::count(roles, token->second.role) > 0) return token->second.name;
  return absl::PermissionDeniedError(
      absl::StrCat("the token \"", token->second.name, "\" is for a ", token->second.role,
                   ", and this call needs one for a ", *roles.begin()));
}

}  // namespace tenon
