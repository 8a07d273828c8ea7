#include "base/process/child_process.h"

#include <csignal>
#include <fstream>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gmock/gmock.h"
#include "google/protobuf/wrappers.pb.h"
#include "gtest/gtest.h"

namespace tenon {
namespace {

using ::google::protobuf::BytesValue;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kEcho[] = "exec cat <&3 >&3";

std::unique_ptr<ChildProcess> Shell(std::string script, bool capture_output = false) {
  return ChildProcess::Start({.name = "the shell",
                              .program = "/bin/sh",
                              .arguments = {"-c", std::move(script)},
                              .capture_output = capture_output})
      .value();
}

// A process that nobody has reaped yet does not count.
bool IsRunning(const std::string& pid) {
  std::string stat;
  return std::getline(std::ifstream(absl::StrCat("/proc/", pid, "/stat")), stat) &&
         stat.find(") Z") == std::string::npos;
}

TEST(ChildProcess, CarriesMessagesOfAnySize) {
  const auto child = Shell(kEcho);
  for (const size_t size : {0, 5, 9'000'000}) {
    BytesValue sent;
    sent.set_value(std::string(size, 'x'));
    const std::jthread sender([&] { EXPECT_EQ(child->Send(sent), absl::OkStatus()); });
    BytesValue received;
    ASSERT_EQ(child->Receive(received), absl::OkStatus());
    EXPECT_TRUE(received.value() == sent.value()) << size;
  }
}

TEST(ChildProcess, ReportsTheSignalAndTheLastLines) {
  BytesValue message;
  const absl::Status status =
      Shell("echo first; seq 1 5000 >&2; printf 'last \\377\\n' >&2; kill -KILL $$")
          ->Receive(message);
  EXPECT_EQ(status.code(), absl::StatusCode::kAborted);
  EXPECT_THAT(status.message(), AllOf(HasSubstr("the shell was killed by signal 9"),
                                      HasSubstr("5000\n  last ?"), Not(HasSubstr("first"))));
}

TEST(ChildProcess, KillsAChildThatPassesTheDeadline) {
  const auto child = Shell(kEcho);
  BytesValue message;
  EXPECT_EQ(child->Receive(message, absl::Now() + absl::Milliseconds(20)).code(),
            absl::StatusCode::kDeadlineExceeded);
  EXPECT_FALSE(child->running());
}

TEST(ChildProcess, RefusesBytesThatAreNoMessage) {
  BytesValue message;
  EXPECT_EQ(Shell("echo zzzzzzzz >&3; exec cat <&3")->Receive(message).code(),
            absl::StatusCode::kDataLoss);
}

TEST(ChildProcess, ReadsOutputAndThenTheExitStatus) {
  const auto child = Shell("echo one; exit 7", /*capture_output=*/true);
  EXPECT_EQ(child->ReadLine(absl::InfiniteFuture()).value(), "one");
  EXPECT_EQ(child->ReadLine(absl::InfiniteFuture()).status().message(),
            "the shell exited with status 7");
}

TEST(ChildProcess, StopsWithSigtermAndThenSigkill) {
  EXPECT_EQ(Shell(kEcho)->Stop(absl::InfiniteDuration()).signal, SIGTERM);

  const auto stubborn = Shell("trap '' TERM; echo ready; exec cat <&3", /*capture_output=*/true);
  ASSERT_TRUE(stubborn->ReadLine(absl::InfiniteFuture()).ok());
  EXPECT_EQ(stubborn->Stop(absl::Milliseconds(20)).signal, SIGKILL);
}

TEST(ChildProcess, OutlivesTheThreadThatStartedIt) {
  std::unique_ptr<ChildProcess> child;
  std::thread([&] { child = Shell(kEcho); }).join();
  BytesValue message;
  EXPECT_EQ(child->Send(message), absl::OkStatus());
  EXPECT_EQ(child->Receive(message), absl::OkStatus());
}

TEST(ChildProcess, DiesWithAParentThatIsKilled) {
  const std::string pid_file = testing::TempDir() + "/orphan.pid";
  EXPECT_EXIT(
      {
        const auto child = Shell("exec sleep 600");
        std::ofstream(pid_file) << child->pid();
        raise(SIGKILL);
      },
      testing::KilledBySignal(SIGKILL), "");
  std::string pid;
  ASSERT_TRUE(std::ifstream(pid_file) >> pid);
  for (int wait = 0; wait < 3000 && IsRunning(pid); ++wait) absl::SleepFor(absl::Milliseconds(10));
  EXPECT_FALSE(IsRunning(pid));
}

TEST(ChildProcess, NamesAProgramThatIsMissing) {
  EXPECT_THAT(ChildProcess::Start({.name = "the ghost", .program = "/no/such"}).status().message(),
              HasSubstr("cannot start the ghost: /no/such: No such file"));
  EXPECT_THAT(FindSiblingProgram("ghost").status().message(), HasSubstr("no program ghost beside"));
  EXPECT_TRUE(FindSiblingProgram("process_test").ok());
}

}  // namespace
}  // namespace tenon
