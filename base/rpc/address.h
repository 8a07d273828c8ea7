#ifndef TENON_BASE_RPC_ADDRESS_H_
#define TENON_BASE_RPC_ADDRESS_H_

#include <optional>
#include <string>
#include <string_view>

namespace tenon {

struct Address {
  std::string host;  // An IPv6 address keeps its brackets.
  int port = 0;
};

// Splits HOST:PORT at its last colon. Nothing unless there is a host, and a port from 0 to 65535.
std::optional<Address> ParseAddress(std::string_view text);

// Whether only this machine can reach the host: "localhost", "[::1]", or one in 127.0.0.0/8.
bool IsLoopbackHost(std::string_view host);

// The same for the host of HOST:PORT, whatever the port.
bool IsLoopback(std::string_view address);

}  // namespace tenon

#endif  // TENON_BASE_RPC_ADDRESS_H_
