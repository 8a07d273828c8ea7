#ifndef TENON_SERVER_SERVICES_GATE_H_
#define TENON_SERVER_SERVICES_GATE_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/tokens.h"

namespace grpc {
class ServerContextBase;
}  // namespace grpc

namespace tenon {

// Says who may call. It reads the file of tokens again whenever that changes, and admits nobody
// while it cannot. Thread-safe.
class Gate {
 public:
  // With no file, it admits everyone, under the empty name.
  static absl::StatusOr<std::unique_ptr<Gate>> Open(std::string path);

  // The name of the call's token, if that has one of these roles. Otherwise kUnauthenticated or
  // kPermissionDenied.
  absl::StatusOr<std::string> Admit(const grpc::ServerContextBase& call,
                                    std::initializer_list<std::string_view> roles);
  // Likewise, for a token's secret.
  absl::StatusOr<std::string> Admit(std::string_view secret,
                                    std::initializer_list<std::string_view> roles);

  bool admits_everyone() const { return path_.empty(); }

 private:
  explicit Gate(std::string path) : path_(std::move(path)) {}

  absl::Status Refresh();

  const std::string path_;
  std::mutex mutex_;
  std::tuple<uint64_t, int64_t, int64_t>
      version_;  // Of the file: its inode, its size and its last change.
  absl::flat_hash_map<std::string, Token> by_digest_;
};

}  // namespace tenon

#endif  // TENON_SERVER_SERVICES_GATE_H_
