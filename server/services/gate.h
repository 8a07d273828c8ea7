#ifndef TENON_SERVER_SERVICES_GATE_H_
#define TENON_SERVER_SERVICES_GATE_H_

#include <atomic>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/process/socket_owner.h"
#include "base/rpc/tokens.h"

namespace grpc {
class ServerContextBase;
}  // namespace grpc

namespace tenon {

// One who has been admitted. On a server with no tokens, that is an admin with no name or group.
struct Caller {
  // The one group whose jobs it may see, unless it may see all.
  std::optional<std::string> view() const {
    return role == kAdminRole ? std::nullopt : std::optional(group);
  }

  std::string name;
  std::string role = kAdminRole;
  std::string group;
};

// Says who may call. It reads the file of tokens again whenever that changes, and admits nobody
// while it cannot. Thread-safe.
class Gate {
 public:
  using Roles = std::initializer_list<std::string_view>;  // An admin is a client too.

  // With no file, it admits the user who started this process, or everyone if it is `insecure`.
  // `listener` is where the gRPC server listens.
  static absl::StatusOr<std::unique_ptr<Gate>> Open(std::string path, bool insecure,
                                                    Endpoint listener);
  // For a listener whose port was 0.
  void SetPort(int port) { port_ = port; }

  // The caller, if it has one of these roles. Otherwise kUnauthenticated or kPermissionDenied.
  absl::StatusOr<Caller> Admit(const grpc::ServerContextBase& call, Roles roles);
  // Whether a call that was admitted may go on, as it may not once its token is revoked.
  absl::Status Readmit(const grpc::ServerContextBase& call, Roles roles);
  // With tokens: the holder of a secret.
  absl::StatusOr<Caller> Admit(std::string_view secret, Roles roles);
  // With none: whoever has this connection.
  absl::StatusOr<Caller> AdmitOwner(const Endpoint& client, const Endpoint& server) const;

  bool has_tokens() const { return !path_.empty(); }
  bool is_insecure() const { return insecure_; }
  // Of clients, when it last read the file.
  bool has_several_groups() const { return has_several_groups_; }

 private:
  Gate(std::string path, bool insecure, Endpoint listener);

  absl::Status Refresh();

  const std::string path_;
  const bool insecure_;
  const std::string host_;
  std::atomic<int> port_;
  std::atomic<bool> has_several_groups_ = false;
  std::mutex mutex_;
  // Of the file: its inode, its size and its last change.
  std::tuple<uint64_t, int64_t, int64_t> version_;
  absl::flat_hash_map<std::string, Token> by_digest_;
};

}  // namespace tenon

#endif  // TENON_SERVER_SERVICES_GATE_H_
