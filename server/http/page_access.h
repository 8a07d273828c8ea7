// Who may see the status page.

#ifndef TENON_SERVER_HTTP_PAGE_ACCESS_H_
#define TENON_SERVER_HTTP_PAGE_ACCESS_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/services/gate.h"

namespace tenon {

// One HTTP request for the status page.
struct PageRequest {
  Endpoint client;
  Endpoint server;
  bool is_encrypted = false;
  std::string host;  // The headers of these names. Empty for none.
  std::string authorization;
};

// As for gRPC, another user needs a token, and another machine TLS too, unless the server is
// insecure. The token is a client's, as a bearer token or as the password of HTTP's basic scheme.
// kUnauthenticated asks for one; kPermissionDenied says that none would do, and so none should be
// sent.
absl::StatusOr<Caller> AdmitPageRequest(const PageRequest& request, Gate& gate);

}  // namespace tenon

#endif  // TENON_SERVER_HTTP_PAGE_ACCESS_H_
