#ifndef TENON_BASE_PROCESS_CHILD_PROCESS_H_
#define TENON_BASE_PROCESS_CHILD_PROCESS_H_

#include <sys/types.h>

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/process/descriptor.h"
#include "base/process/message_socket.h"

namespace tenon {

// As a program to start: this very build, even if its file has since been replaced.
inline constexpr char kThisProgram[] = "/proc/self/exe";

// The path of the program with this name in the running program's folder, or kNotFound.
absl::StatusOr<std::string> FindSiblingProgram(const std::string& name);

// How a process ended.
struct ProcessExit {
  int signal = 0;  // The signal that killed it, if one did.
  int status = 0;  // Otherwise, its exit status.
  bool passed_memory_limit = false;
  std::string log;  // The last lines of its standard error.

  // "was killed by signal 11 (Segmentation fault)" or "exited with status 1", then the log.
  std::string ToString() const;
};

// A program that this one started, with a MessageSocket between them. The child is killed when this
// object is destroyed or this process ends, however it ends. It has a process group of its own, so
// Ctrl-C reaches the parent alone.
//
// One thread at a time may call Receive and ReadLine; the rest is thread-safe.
class ChildProcess {
 public:
  struct Options {
    // What errors call it, such as "the compile worker".
    std::string name;
    // The program's path. PATH is not searched.
    std::string program;
    // Without the program's name.
    std::vector<std::string> arguments;
    // Keeps standard output for ReadLine. Otherwise it joins standard error, in the log.
    bool capture_output = false;
    // The child is killed soon after its resident memory passes this, not counting mapped files. 0
    // means no limit.
    int64_t memory_limit = 0;
    // Its variables, as NAME=VALUE. By default it has this process's.
    std::optional<std::vector<std::string>> environment;
  };

  static absl::StatusOr<std::unique_ptr<ChildProcess>> Start(const Options& options);

  ~ChildProcess();

  pid_t pid() const { return pid_; }

  // After any error from these three the child is dead. The error is kDeadlineExceeded if it was
  // killed for passing the deadline, kResourceExhausted for passing its memory limit, and kAborted,
  // with its name and ProcessExit, if it died.
  absl::Status Send(const google::protobuf::MessageLite& message,
                    absl::Time deadline = absl::InfiniteFuture());
  absl::Status Receive(google::protobuf::MessageLite& message,
                       absl::Time deadline = absl::InfiniteFuture());
  // Whether a message or the child's end comes by the deadline. Passing it does not kill the child.
  bool AwaitMessage(absl::Time deadline) const { return socket_.AwaitMessage(deadline); }
  // The next line of captured output, without its newline.
  absl::StatusOr<std::string> ReadLine(absl::Time deadline);

  // Signals its process group. Does nothing once the child has ended. A SIGKILL ends another
  // thread's Receive.
  void Signal(int signal);

  // How the child ended, or nothing if it still runs at the deadline.
  std::optional<ProcessExit> Wait(absl::Time deadline = absl::InfiniteFuture());
  bool running() { return !Wait(absl::InfinitePast()).has_value(); }

  // Sends SIGTERM, and SIGKILL if the child outlasts `grace`.
  ProcessExit Stop(absl::Duration grace);

 private:
  ChildProcess(const Options& options, Descriptor socket, Descriptor output);

  // Collects the log until the child ends, and then records its exit.
  void Supervise(const Descriptor& log);
  // Turns a failure to talk to the child into its death, and the report of it.
  absl::Status Explain(const absl::Status& status);

  const std::string name_;
  const int64_t memory_limit_;
  MessageSocket socket_;
  const Descriptor output_;
  pid_t pid_ = -1;
  std::thread supervisor_;

  std::mutex mutex_;
  std::condition_variable exited_;
  std::optional<ProcessExit> exit_;
};

}  // namespace tenon

#endif  // TENON_BASE_PROCESS_CHILD_PROCESS_H_
