#include "base/process/socket_owner.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/process/descriptor.h"

namespace tenon {
namespace {

// One word for IPv4 and four for IPv6, in the network's byte order. Empty if it is malformed.
std::vector<uint32_t> WordsOf(const Endpoint& endpoint) {
  const std::string address(absl::StripPrefix(endpoint.address, "::ffff:"));
  std::array<uint32_t, 4> words{};
  if (inet_pton(AF_INET, address.c_str(), words.data()) == 1) return {words[0]};
  if (inet_pton(AF_INET6, address.c_str(), words.data()) == 1) return {words.begin(), words.end()};
  return {};
}

// As /proc spells it. A socket of IPv6 may have an address of IPv4.
std::string InTable(const Endpoint& endpoint, bool is_ipv6_table) {
  std::vector<uint32_t> words = WordsOf(endpoint);
  if (is_ipv6_table && words.size() == 1) words.insert(words.begin(), {0, 0, htonl(0xffff)});
  std::string text;
  for (const uint32_t word : words) absl::StrAppendFormat(&text, "%08X", word);
  return absl::StrFormat("%s:%04X", text, endpoint.port);
}

struct OpenSocket {
  std::string local;
  std::string remote;
  uid_t user = 0;
};

std::vector<OpenSocket> ReadTable(bool is_ipv6) {
  enum Column : uint8_t { kLocal = 1, kRemote = 2, kUser = 7, kInode = 9 };
  std::vector<OpenSocket> sockets;
  std::ifstream table(is_ipv6 ? "/proc/net/tcp6" : "/proc/net/tcp");
  for (std::string line; std::getline(table, line);) {
    const std::vector<std::string> row = absl::StrSplit(line, ' ', absl::SkipEmpty());
    uid_t user = 0;
    if (row.size() > kInode && row[kInode] != "0" && absl::SimpleAtoi(row[kUser], &user))
      sockets.push_back({row[kLocal], row[kRemote], user});
  }
  return sockets;
}

}  // namespace

std::optional<uid_t> OwnerOfConnection(const Endpoint& client, const Endpoint& server) {
  const std::vector<uint32_t> source = WordsOf(client);
  const std::vector<uint32_t> destination = WordsOf(server);
  if (source.empty() || source.size() != destination.size()) return std::nullopt;
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{.nlmsg_len = sizeof(request),
             .nlmsg_type = SOCK_DIAG_BY_FAMILY,
             .nlmsg_flags = NLM_F_REQUEST},
            {.sdiag_family = static_cast<uint8_t>(source.size() == 1 ? AF_INET : AF_INET6),
             .sdiag_protocol = IPPROTO_TCP,
             .idiag_states = UINT32_MAX,
             .id = {.idiag_sport = htons(client.port),
                    .idiag_dport = htons(server.port),
                    .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  std::ranges::copy(source, request.body.id.idiag_src);
  std::ranges::copy(destination, request.body.id.idiag_dst);

  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } answer{};
  const Descriptor kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (send(kernel.number(), &request, sizeof(request), 0) < 0 ||
      recv(kernel.number(), &answer, sizeof(answer), MSG_DONTWAIT) != sizeof(answer) ||
      answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
    return OwnerInTables(client, server);
  // With no such connection, the kernel gives a socket that listens on the client's port.
  if (answer.body.idiag_inode == 0 || answer.body.idiag_state == TCP_LISTEN) return std::nullopt;
  return answer.body.idiag_uid;
}

std::optional<uid_t> OwnerInTables(const Endpoint& client, const Endpoint& server) {
  for (const bool is_ipv6 : {true, false}) {
    const std::string local = InTable(client, is_ipv6);
    const std::string remote = InTable(server, is_ipv6);
    for (const OpenSocket& socket : ReadTable(is_ipv6)) {
      if (socket.local == local && socket.remote == remote) return socket.user;
    }
  }
  return std::nullopt;
}

bool IsPortOfAnotherUser(int port) {
  const std::string end = absl::StrFormat(":%04X", port);
  const auto is_strangers = [&](const OpenSocket& socket) {
    return socket.local.ends_with(end) && socket.user != geteuid() && socket.user != 0;
  };
  return std::ranges::any_of(ReadTable(/*is_ipv6=*/true), is_strangers) ||
         std::ranges::any_of(ReadTable(/*is_ipv6=*/false), is_strangers);
}

}  // namespace tenon
