// What both ends of a gRPC connection agree on.

#ifndef TENON_BASE_RPC_CHANNEL_H_
#define TENON_BASE_RPC_CHANNEL_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "base/rpc/credentials.h"
#include "base/rpc/protocol.h"

namespace grpc {
class Channel;
class ServerBuilder;
class Status;
}  // namespace grpc

namespace tenon {

// A channel to the server at HOST:PORT. It connects on first use and again after a break, and pings
// while a call is open, so that a silent stream stays up and a dead server is noticed within 30 s.
// It is an input error if a token would leave this machine unencrypted.
absl::StatusOr<std::shared_ptr<grpc::Channel>> Dial(const std::string& address,
                                                    const Credentials& credentials = {});

// Makes a server accept those pings and send its own, and bounds what it buffers for each stream.
void ConfigureConnections(grpc::ServerBuilder& builder);

absl::Status FromGrpc(const grpc::Status& status);
grpc::Status ToGrpc(const absl::Status& status);

}  // namespace tenon

#endif  // TENON_BASE_RPC_CHANNEL_H_
