#include "server/services/gate.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/blobs/digest.h"
#include "base/rpc/address.h"
#include "base/status.h"
#include "grpcpp/server_context.h"

namespace tenon {
namespace {

// From gRPC's spelling: "ipv4:127.0.0.1:80", "ipv6:%5B::1%5D:80".
Endpoint PeerOf(const grpc::ServerContextBase& call) {
  const std::string peer = call.peer();
  const std::optional<Address> address = ParseAddress(peer.substr(peer.find(':') + 1));
  if (!address) return {};
  return {absl::StrReplaceAll(address->host, {{"%5B", ""}, {"%5D", ""}}), address->port};
}

}  // namespace

Gate::Gate(std::string path, bool insecure, Endpoint listener)
    : path_(std::move(path)),
      insecure_(insecure),
      host_(std::move(listener.address)),
      port_(listener.port) {}

absl::StatusOr<std::unique_ptr<Gate>> Gate::Open(std::string path, bool insecure,
                                                 Endpoint listener) {
  std::unique_ptr<Gate> gate(new Gate(std::move(path), insecure, std::move(listener)));
  if (gate->has_tokens()) TENON_RETURN_IF_ERROR(gate->Refresh());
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
  std::set<std::string_view> groups;
  for (const Token& token : tokens) {
    by_digest_[token.digest] = token;
    if (token.role != kRunnerRole) groups.insert(token.group);
  }
  has_several_groups_ = groups.size() > 1;
  version_ = version;
  return absl::OkStatus();
}

absl::StatusOr<Caller> Gate::AdmitOwner(const Endpoint& client, const Endpoint& server) const {
  if (insecure_ || OwnerOfConnection(client, server) == geteuid()) return Caller();
  return absl::UnauthenticatedError(
      "the server has no tokens, so it admits only the user who started it; to share it, give it "
      "--tokens");
}

absl::Status Gate::Readmit(const grpc::ServerContextBase& call, Roles roles) {
  return has_tokens() ? Admit(call, roles).status() : absl::OkStatus();
}

absl::StatusOr<Caller> Gate::Admit(const grpc::ServerContextBase& call, Roles roles) {
  if (!has_tokens()) {
    const Endpoint client = PeerOf(call);
    const char* const localhost = absl::StrContains(client.address, '.') ? "127.0.0.1" : "::1";
    return AdmitOwner(client, {host_ == "localhost" ? localhost : host_, port_});
  }
  const auto header = call.client_metadata().find("authorization");
  if (header == call.client_metadata().end())
    return absl::UnauthenticatedError("the server needs a token; give --token-file or TENON_TOKEN");
  return Admit(absl::StripPrefix({header->second.data(), header->second.size()}, "Bearer "), roles);
}

absl::StatusOr<Caller> Gate::Admit(std::string_view secret, Roles roles) {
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
  const auto& [name, role, group, unused] = token->second;
  if (std::ranges::count(roles, role == kAdminRole ? kClientRole : role) > 0)
    return Caller{name, role, group};
  return absl::PermissionDeniedError(
      absl::StrCat("the token \"", name, "\" is for ", role == kAdminRole ? "an " : "a ", role,
                   ", and this call needs one for a ", *roles.begin()));
}

}  // namespace tenon
