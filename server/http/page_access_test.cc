#include "server/http/page_access.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "absl/strings/escaping.h"
#include "base/process/descriptor.h"
#include "base/testing/testing.h"

namespace tenon {
namespace {

using absl::StatusCode;

constexpr char kElsewhere[] = "192.0.2.1";

// A connection of this process to itself.
class Connection {
 public:
  explicit Connection(const std::string& address) {
    addrinfo* found = nullptr;
    CHECK_EQ(getaddrinfo(address.c_str(), "0", nullptr, &found), 0);
    listener_ = Descriptor(socket(found->ai_family, SOCK_STREAM, 0));
    socket_ = Descriptor(socket(found->ai_family, SOCK_STREAM, 0));
    is_open_ = bind(listener_.number(), found->ai_addr, found->ai_addrlen) == 0 &&
               listen(listener_.number(), 1) == 0 &&
               getsockname(listener_.number(), found->ai_addr, &found->ai_addrlen) == 0 &&
               connect(socket_.number(), found->ai_addr, found->ai_addrlen) == 0;
    freeaddrinfo(found);
    client = {address, PortOf(socket_)};
    server = {address, PortOf(listener_)};
  }

  bool is_open() const { return is_open_; }
  void Close() { socket_ = Descriptor(); }

  Endpoint client;
  Endpoint server;

 private:
  static int PortOf(const Descriptor& socket) {
    sockaddr_in6 address{};  // IPv4 has its port in the same place.
    socklen_t size = sizeof(address);
    getsockname(socket.number(), reinterpret_cast<sockaddr*>(&address), &size);
    return ntohs(address.sin6_port);
  }

  Descriptor listener_;
  Descriptor socket_;
  bool is_open_ = false;
};

class LoopbackTest : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (!connection_.is_open()) GTEST_SKIP() << "this machine has no such address";
  }

  Connection connection_{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Each, LoopbackTest,
                         testing::Values("127.0.0.1", "::1", "::ffff:127.0.0.1"));

TEST_P(LoopbackTest, AConnectionHasAnOwnerOnlyWhileItIsOpen) {
  for (const auto owner : {OwnerOfConnection, OwnerInTables}) {
    EXPECT_EQ(owner(connection_.client, connection_.server), geteuid());
    EXPECT_EQ(owner(connection_.server, {GetParam(), 1}), std::nullopt);  // That is the listener.
  }
  connection_.Close();
  for (const auto owner : {OwnerOfConnection, OwnerInTables})
    EXPECT_EQ(owner(connection_.client, connection_.server), std::nullopt);
}

TEST_P(LoopbackTest, ARequestWithNoTokensMustBeTheOwnersAndLocalByName) {
  const std::unique_ptr<Gate> gate = Gate::Open("", /*insecure=*/false, {}).value();
  const Endpoint& client = connection_.client;
  const Endpoint& server = connection_.server;
  for (const char* host : {"localhost", "localhost:80", "127.0.0.1:80", "[::1]", "[::1]:80"})
    EXPECT_THAT(AdmitPageRequest({client, server, false, host}, *gate), IsOk()) << host;
  for (const PageRequest& request :
       {PageRequest{{kElsewhere, 1}, server, true, "localhost"},
        PageRequest{{GetParam(), 1}, server, false, "localhost"},
        PageRequest{client, server, false, "localhost.example:80"}, PageRequest{client, server}}) {
    EXPECT_EQ(AdmitPageRequest(request, *gate).status().code(), StatusCode::kPermissionDenied);
    EXPECT_THAT(AdmitPageRequest(request, *Gate::Open("", /*insecure=*/true, {}).value()), IsOk());
  }
}

TEST(PageRequest, NeedsAClientsTokenAndIsNotAskedForOneInTheClear) {
  const ScratchFolder folder;
  const std::string tokens = folder.PathOf("tokens");
  const std::string client = CreateToken(tokens, {"a", kClientRole, "a"}).value();
  const std::string runner = CreateToken(tokens, {"b", kRunnerRole, "b"}).value();
  const auto answer = [&](const std::string& authorization, bool is_encrypted = true,
                          bool insecure = false) {
    return AdmitPageRequest({{kElsewhere}, {}, is_encrypted, "farm.example", authorization},
                            *Gate::Open(tokens, insecure, {}).value())
        .status()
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
