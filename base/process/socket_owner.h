// Which user of this machine is at the other end of a TCP connection on loopback.

#ifndef TENON_BASE_PROCESS_SOCKET_OWNER_H_
#define TENON_BASE_PROCESS_SOCKET_OWNER_H_

#include <sys/types.h>

#include <optional>
#include <string>

namespace tenon {

struct Endpoint {
  std::string address;  // Of IPv4 or IPv6, with no brackets.
  int port = 0;
};

// The user who opened the socket that is connected from `client` to `server`. None if no process
// here has such a socket open: one that has been closed would seem to be root's.
std::optional<uid_t> OwnerOfConnection(const Endpoint& client, const Endpoint& server);

// The same, from the tables in /proc, which list every socket. OwnerOfConnection needs
// it in the sandboxes that have no sock_diag.
std::optional<uid_t> OwnerInTables(const Endpoint& client, const Endpoint& server);

// Whether a user other than this process's and root listens on this port, or has accepted a
// connection on it.
bool IsPortOfAnotherUser(int port);

}  // namespace tenon

#endif  // TENON_BASE_PROCESS_SOCKET_OWNER_H_
