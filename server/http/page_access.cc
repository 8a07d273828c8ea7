#include "server/http/page_access.h"

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/rpc/address.h"

namespace tenon {
namespace {

bool IsLocalPeer(std::string_view peer) {
  return peer == "::1" || IsLoopbackHost(absl::StripPrefix(peer, "::ffff:"));
}

// A web page can point a name of its own at 127.0.0.1, and have a browser fetch from that.
bool IsLocalName(std::string_view host) { return IsLoopback(host) || IsLoopbackHost(host); }

std::string SecretIn(std::string_view authorization) {
  const std::string_view value = authorization.substr(authorization.find(' ') + 1);
  if (absl::StartsWithIgnoreCase(authorization, "Bearer ")) return std::string(value);
  std::string user_and_password;
  if (!absl::StartsWithIgnoreCase(authorization, "Basic ") ||
      !absl::Base64Unescape(value, &user_and_password))
    return "";
  return user_and_password.substr(user_and_password.find(':') + 1);
}

}  // namespace

absl::StatusOr<Caller> AdmitPageRequest(const PageRequest& request, Gate& gate) {
  const bool insecure = gate.is_insecure();
  const bool is_local = IsLocalPeer(request.client.address);
  if (!gate.has_tokens()) {
    if (!insecure && !(is_local && IsLocalName(request.host))) {
      return absl::PermissionDeniedError(
          "the server has no tokens, so it shows its status only at localhost; use ssh -L, or give "
          "it --tokens and --https");
    }
    absl::StatusOr<Caller> owner = gate.AdmitOwner(request.client, request.server);
    return owner.ok() ? std::move(owner) : absl::PermissionDeniedError(owner.status().message());
  }
  if (!insecure && !is_local && !request.is_encrypted) {
    return absl::PermissionDeniedError(
        "a token would cross the network unencrypted; use the server's --https address, or ssh -L");
  }
  const std::string secret = SecretIn(request.authorization);
  if (secret.empty())
    return absl::UnauthenticatedError("give a client's token as the password, with any user name");
  absl::StatusOr<Caller> caller = gate.Admit(secret, {kClientRole});
  // The browser should ask again, since a token of another role would do.
  if (!absl::IsPermissionDenied(caller.status())) return caller;
  return absl::UnauthenticatedError(caller.status().message());
}

}  // namespace tenon
