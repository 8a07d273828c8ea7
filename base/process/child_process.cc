#include "base/process/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <future>
#include <string_view>
#include <utility>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/status.h"

namespace tenon {
namespace {

constexpr size_t kLogBytes = 4096;
constexpr size_t kLogLines = 20;

// The child's descriptors, in the order of their numbers: input, output, error, socket.
using Streams = std::array<int, MessageSocket::kChildDescriptor + 1>;

struct Connection {
  Descriptor parent;
  Descriptor child;
};

absl::StatusOr<Connection> OpenPipe() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot open a pipe");
  return Connection{Descriptor(ends[0]), Descriptor(ends[1])};
}

absl::StatusOr<Connection> OpenSocketPair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return absl::ErrnoToStatus(errno, "cannot open a socket");
  }
  return Connection{Descriptor(ends[0]), Descriptor(ends[1])};
}

ssize_t ReadSome(const Descriptor& source, void* destination, size_t size) {
  return TEMP_FAILURE_RETRY(read(source.number(), destination, size));
}

// Runs between fork and exec, so it may neither allocate nor lock. Returns only on failure.
void BecomeChild(const char* program, char* const* arguments, char* const* variables,
                 Streams streams, pid_t parent) {
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) return;
  setpgid(0, 0);  // The child of a confined process cannot, and stays in that one's group.

  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  // First move them all out of the way: one may have the number that another is to get.
  for (int& stream : streams) stream = fcntl(stream, F_DUPFD_CLOEXEC, std::ssize(streams));
  for (int number = 0; number < std::ssize(streams); ++number) {
    if (dup2(streams[number], number) < 0) return;
  }
  execve(program, arguments, variables);
}

// With a null at the end.
std::vector<char*> PointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

absl::StatusOr<pid_t> Spawn(const ChildProcess::Options& options, const Streams& streams) {
  // So that `ps` shows a name, and not /proc/self/exe.
  std::error_code ignored;
  std::vector<std::string> words = options.arguments;
  words.insert(words.begin(), options.program == kThisProgram
                                  ? std::filesystem::read_symlink(kThisProgram, ignored).string()
                                  : options.program);
  const std::vector<char*> arguments = PointersTo(words);
  std::vector<std::string> settings = options.environment.value_or(std::vector<std::string>());
  const std::vector<char*> variables = PointersTo(settings);

  // An exec that works closes this pipe; one that fails writes errno to it.
  TENON_ASSIGN_OR_RETURN(Connection failure, OpenPipe());
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) return absl::ErrnoToStatus(errno, "fork");
  if (child == 0) {
    BecomeChild(options.program.c_str(), arguments.data(),
                options.environment ? variables.data() : environ, streams, parent);
    const int error = errno;
    std::ignore = write(failure.child.number(), &error, sizeof(error));
    _exit(EXIT_FAILURE);
  }

  failure.child = Descriptor();
  int error = 0;
  if (ReadSome(failure.parent, &error, sizeof(error)) <= 0) return child;
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return absl::ErrnoToStatus(error, options.program);
}

// Leaves the process a zombie, so that its id cannot yet pass to another.
bool HasEnded(pid_t process, int wait_flags) {
  siginfo_t info{};
  return TEMP_FAILURE_RETRY(waitid(P_PID, process, &info, WEXITED | WNOWAIT | wait_flags)) != 0 ||
         info.si_pid != 0;
}

int64_t OwnResidentBytes(pid_t process) {
  int64_t mapped = 0;
  int64_t resident = 0;
  int64_t of_files = 0;
  std::ifstream(absl::StrCat("/proc/", process, "/statm")) >> mapped >> resident >> of_files;
  return (resident - of_files) * getpagesize();
}

// The last lines, in ASCII: they end up in protobuf strings, which must be valid UTF-8.
std::string LastLines(std::string_view text) {
  const std::vector<std::string_view> lines = absl::StrSplit(text, '\n', absl::SkipEmpty());
  if (lines.empty()) return "";
  std::string last(lines[lines.size() - std::min(lines.size(), kLogLines)].begin(),
                   lines.back().end());
  std::ranges::replace_if(last, [](unsigned char byte) { return byte > '~'; }, '?');
  return last;
}

}  // namespace

absl::StatusOr<std::string> FindSiblingProgram(const std::string& name) {
  std::error_code error;
  const std::filesystem::path self = std::filesystem::read_symlink(kThisProgram, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot find the running program");
  std::string path = self.parent_path() / name;
  if (access(path.c_str(), X_OK) != 0) {
    return absl::NotFoundError(
        absl::StrCat("there is no program ", name, " beside ", self.string()));
  }
  return path;
}

std::string ProcessExit::ToString() const {
  std::string text =
      signal != 0 ? absl::StrCat("was killed by signal ", signal, " (", strsignal(signal), ")")
                  : absl::StrCat("exited with status ", status);
  if (!log.empty()) {
    absl::StrAppend(&text, "; its last lines were:\n  ",
                    absl::StrReplaceAll(log, {{"\n", "\n  "}}));
  }
  return text;
}

ChildProcess::ChildProcess(const Options& options, Descriptor socket, Descriptor output)
    : name_(options.name),
      memory_limit_(options.memory_limit),
      socket_(std::move(socket)),
      output_(std::move(output)) {}

absl::StatusOr<std::unique_ptr<ChildProcess>> ChildProcess::Start(const Options& options) {
  TENON_ASSIGN_OR_RETURN(Connection socket, OpenSocketPair());
  TENON_ASSIGN_OR_RETURN(Connection output, OpenPipe());
  TENON_ASSIGN_OR_RETURN(Connection log, OpenPipe());
  const Descriptor input(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const Streams streams = {input.number(), (options.capture_output ? output : log).child.number(),
                           log.child.number(), socket.child.number()};

  std::unique_ptr<ChildProcess> child(
      new ChildProcess(options, std::move(socket.parent), std::move(output.parent)));
  std::promise<absl::Status> spawned;
  std::future<absl::Status> outcome = spawned.get_future();
  // The kernel kills the child when the *thread* that forked it ends, so the one to fork is the one
  // that stays until the child has gone.
  child->supervisor_ =
      std::thread([&options, streams, self = child.get(), spawned = std::move(spawned),
                   log = std::move(log.parent)]() mutable {
        const absl::StatusOr<pid_t> pid = Spawn(options, streams);
        self->pid_ = pid.value_or(-1);
        spawned.set_value(pid.status());
        if (pid.ok()) self->Supervise(log);
      });
  if (const absl::Status status = outcome.get(); !status.ok()) {
    return absl::InternalError(absl::StrCat("cannot start ", options.name, ": ", status.message()));
  }
  return child;
}

ChildProcess::~ChildProcess() {
  if (pid_ > 0) Signal(SIGKILL);
  supervisor_.join();
}

void ChildProcess::Supervise(const Descriptor& log) {
  std::string text;
  const absl::Duration interval = absl::Milliseconds(memory_limit_ > 0 ? 50 : 500);
  bool passed_memory_limit = false;
  while (true) {
    if (memory_limit_ > 0 && OwnResidentBytes(pid_) > memory_limit_) {
      passed_memory_limit = true;
      Signal(SIGKILL);
    }
    // A grandchild may hold the pipe open, so its end is not the only sign to look for.
    if (!log.Await(POLLIN, absl::Now() + interval).ok()) {
      if (HasEnded(pid_, WNOHANG)) break;
      continue;
    }
    char piece[kLogBytes];
    const ssize_t size = ReadSome(log, piece, sizeof(piece));
    if (size <= 0) break;
    text.append(piece, size);
    if (text.size() > kLogBytes) text.erase(0, text.size() - kLogBytes);
  }
  HasEnded(pid_, 0);
  killpg(pid_, SIGKILL);  // Whatever it started, and left running.

  const std::lock_guard lock(mutex_);
  int status = 0;
  waitpid(pid_, &status, 0);
  exit_ = ProcessExit{.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                      .status = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                      .passed_memory_limit = passed_memory_limit,
                      .log = LastLines(text)};
  exited_.notify_all();
}

absl::Status ChildProcess::Send(const google::protobuf::MessageLite& message, absl::Time deadline) {
  return Explain(socket_.Send(message, deadline));
}

absl::Status ChildProcess::Receive(google::protobuf::MessageLite& message, absl::Time deadline) {
  return Explain(socket_.Receive(message, deadline));
}

absl::StatusOr<std::string> ChildProcess::ReadLine(absl::Time deadline) {
  std::string line;
  while (true) {
    TENON_RETURN_IF_ERROR(Explain(output_.Await(POLLIN, deadline)));
    char next = 0;
    if (ReadSome(output_, &next, 1) <= 0) return Explain(absl::UnavailableError("no more output"));
    if (next == '\n') return line;
    line += next;
  }
}

absl::Status ChildProcess::Explain(const absl::Status& status) {
  if (status.ok()) return status;
  // A child that closed its socket is exiting. Waiting lets the error give its own exit status.
  if (absl::IsUnavailable(status)) Wait(absl::Now() + absl::Seconds(5));
  Signal(SIGKILL);
  const ProcessExit exit = Wait().value_or(ProcessExit());
  if (exit.passed_memory_limit) {
    return absl::ResourceExhaustedError(
        absl::StrCat(name_, " passed its limit of ", memory_limit_ >> 20, " MiB of memory"));
  }
  if (absl::IsUnavailable(status)) {
    return absl::AbortedError(absl::StrCat(name_, " ", exit.ToString()));
  }
  return Annotate(status, absl::StrCat(name_, " was stopped"));
}

void ChildProcess::Signal(int signal) {
  const std::lock_guard lock(mutex_);
  if (!exit_ && killpg(pid_, signal) != 0) kill(pid_, signal);
}

std::optional<ProcessExit> ChildProcess::Wait(absl::Time deadline) {
  std::unique_lock lock(mutex_);
  for (absl::Time now = absl::Now(); !exit_ && now < deadline; now = absl::Now()) {
    exited_.wait_for(lock, absl::ToChronoNanoseconds(std::min(deadline - now, absl::Hours(1))));
  }
  return exit_;
}

ProcessExit ChildProcess::Stop(absl::Duration grace) {
  Signal(SIGTERM);
  if (!Wait(absl::Now() + grace)) Signal(SIGKILL);
  return Wait().value_or(ProcessExit());
}

}  // namespace tenon
