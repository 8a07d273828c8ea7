#include "base/rpc/address.h"

#include <arpa/inet.h>

#include <cstdint>

#include "absl/strings/numbers.h"

namespace tenon {

std::optional<Address> ParseAddress(std::string_view text) {
  const size_t colon = text.rfind(':');
  int port = 0;
  if (colon == 0 || colon == std::string_view::npos ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 0 || port > UINT16_MAX)
    return std::nullopt;
  return Address{std::string(text.substr(0, colon)), port};
}

bool IsLoopbackHost(std::string_view host) {
  in_addr ipv4{};
  if (inet_pton(AF_INET, std::string(host).c_str(), &ipv4) == 1)
    return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  return host == "localhost" || host == "[::1]";
}

bool IsLoopback(std::string_view address) {
  return IsLoopbackHost(address.substr(0, address.rfind(':')));
}

}  // namespace tenon
