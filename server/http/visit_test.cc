#include "server/http/visit.h"

#include "absl/strings/escaping.h"
#include "base/testing.h"

namespace tenon {
namespace {

using absl::StatusCode;

constexpr char kElsewhere[] = "192.0.2.1";

TEST(Visit, WithNoTokensMustBeLocalByAddressAndByName) {
  const std::unique_ptr<Gate> gate = Gate::Open("").value();
  for (const char* peer : {"127.0.0.1", "::1", "::ffff:127.0.0.1"}) {
    for (const char* host : {"localhost", "localhost:80", "127.0.0.1:80", "[::1]", "[::1]:80"})
      EXPECT_THAT(AdmitVisit({.peer = peer, .host = host}, *gate, false), IsOk())
          << peer << " " << host;
  }
  for (const Visit& visit :
       {Visit{.peer = kElsewhere, .is_encrypted = true, .host = "localhost"},
        Visit{.peer = "127.0.0.1", .host = "localhost.example:80"}, Visit{.peer = "127.0.0.1"}}) {
    EXPECT_EQ(AdmitVisit(visit, *gate, false).code(), StatusCode::kPermissionDenied);
    EXPECT_THAT(AdmitVisit(visit, *gate, /*insecure=*/true), IsOk());
  }
}

TEST(Visit, NeedsAClientsTokenAndIsNotAskedForOneInTheClear) {
  const ScratchFolder folder;
  const std::string tokens = folder.PathOf("tokens");
  const std::string client = CreateToken(tokens, "a", kClientRole).value();
  const std::string runner = CreateToken(tokens, "b", kRunnerRole).value();
  const std::unique_ptr<Gate> gate = Gate::Open(tokens).value();
  const auto answer = [&](const std::string& authorization, bool is_encrypted = true,
                          bool insecure = false) {
    return AdmitVisit({kElsewhere, is_encrypted, "farm.example", authorization}, *gate, insecure)
        .code();
  };

  EXPECT_EQ(answer("Bearer " + client), StatusCode::kOk);
  EXPECT_EQ(answer("basic " + absl::Base64Escape("anyone:" + client)), StatusCode::kOk);
  for (const std::string& wrong :
       std::vector<std::string>{"", "Bearer ", "Basic !", client, "Bearer x", "Bearer " + runner})
    EXPECT_EQ(answer(wrong), StatusCode::kUnauthenticated) << wrong;
  EXPECT_EQ(answer("", false), StatusCode::kPermissionDenied);
  EXPECT_EQ(answer("Bearer " + client, false), StatusCode::kPermissionDenied);
  EXPECT_EQ(answer("Bearer " + client, false, true), StatusCode::kOk);
  EXPECT_EQ(answer("", false, true), StatusCode::kUnauthenticated);
}

}  // namespace
}  // namespace tenon
