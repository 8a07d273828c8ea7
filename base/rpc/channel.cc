#include "base/rpc/channel.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/rpc/address.h"
#include "base/status.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/server_builder.h"
#include "grpcpp/support/channel_arguments.h"

namespace tenon {
namespace {

constexpr int kPingIntervalMs = 10'000;
constexpr int kPingTimeoutMs = 20'000;
// gRPC's headers have no name for it. It is what bounds the wait for a ping's answer.
constexpr char kPingTimeoutArgument[] = "grpc.http2.ping_timeout_ms";
constexpr int kFirstRedialMs = 100;
constexpr int kLongestRedialMs = 2'000;

// Above the 4 MiB that a server takes, since an assignment wraps a request of up to that size.
constexpr int kMaxReceivedBytes = 16 << 20;

// What a stream may send ahead of its reader: 400 MB/s over a round trip of 10 ms. Left to tune
// this, gRPC mistakes a busy host for a distant one, and buffers hundreds of megabytes of a blob.
constexpr int kWindowBytes = 4 << 20;

// A status travels percent-encoded among the trailers, which gRPC limits to 8 KiB.
constexpr size_t kMaxStatusBytes = 2'000;

// gRPC's threads outlive main, so OpenSSL must not clean up at exit. The first call into OpenSSL
// decides that, and may come as early as a digest.
[[maybe_unused]] const int kOpenSslStays = OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);

namespace hooks = grpc::experimental;

// gRPC's own call credentials need TLS, which loopback and tunnels do without.
class TokenSender : public hooks::ClientInterceptorFactoryInterface {
 public:
  explicit TokenSender(const std::string& token) : header_("Bearer " + token) {}

  hooks::Interceptor* CreateClientInterceptor(hooks::ClientRpcInfo* /*call*/) override {
    return new ForOneCall(header_);
  }

 private:
  class ForOneCall : public hooks::Interceptor {
   public:
    explicit ForOneCall(const std::string& header) : header_(header) {}

    void Intercept(hooks::InterceptorBatchMethods* batch) override {
      if (batch->QueryInterceptionHookPoint(
              hooks::InterceptionHookPoints::PRE_SEND_INITIAL_METADATA)) {
        batch->GetSendInitialMetadata()->emplace("authorization", header_);
      }
      batch->Proceed();
    }

   private:
    const std::string& header_;
  };

  const std::string header_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::Channel>> Dial(const std::string& address,
                                                    const Credentials& credentials) {
  const auto& [token, tls_ca] = credentials;
  if (!token.empty() && tls_ca.empty() && !IsLoopback(address))
    return InputError("a token would cross the network unencrypted; give --tls-ca too");
  if (!std::ranges::all_of(token, absl::ascii_isprint))
    return InputError("a token must be printable ASCII");
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  arguments.SetInt(kPingTimeoutArgument, kPingTimeoutMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kFirstRedialMs);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kLongestRedialMs);
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes);
  arguments.SetMaxReceiveMessageSize(kMaxReceivedBytes);
  // A proxy from the environment would reach its own loopback, not ours.
  if (IsLoopback(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  std::vector<std::unique_ptr<hooks::ClientInterceptorFactoryInterface>> senders;
  if (!token.empty()) senders.push_back(std::make_unique<TokenSender>(token));
  return hooks::CreateCustomChannelWithInterceptors(
      address,
      tls_ca.empty() ? grpc::InsecureChannelCredentials()
                     : grpc::SslCredentials({.pem_root_certs = tls_ca}),
      arguments, std::move(senders));
}

void ConfigureConnections(grpc::ServerBuilder& builder) {
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 2 * kPingIntervalMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kPingIntervalMs / 2);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes);
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kMaxStatusBytes))};
}

}  // namespace tenon
