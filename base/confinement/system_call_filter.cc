#include "base/confinement/system_call_filter.h"

#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <cerrno>
#include <memory>
#include <optional>
#include <vector>

namespace tenon {
namespace {

constexpr const char* kRefused[] = {
    // The network, and the sockets of other programs.
    "connect", "io_uring_setup",
    // Other processes.
    "ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd", "setpriority", "setsid",
    "setpgid", "shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl", "msgget",
    "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink",
    // Files.
    "chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "fchown", "lchown", "fchownat", "truncate",
    "utime", "utimes", "futimesat", "utimensat", "setxattr", "lsetxattr", "fsetxattr", "setxattrat",
    "removexattr", "lremovexattr", "fremovexattr", "removexattrat", "open_by_handle_at",
    // The kernel.
    "add_key", "request_key", "keyctl", "bpf", "perf_event_open", "userfaultfd", "unshare", "setns",
    "mount", "syslog"};

// A call, or those uses of it in which an argument meets a condition.
struct Rule {
  const char* call;
  std::optional<scmp_arg_cmp> condition;
  int error = EACCES;
};

std::vector<Rule> Rules(bool starts_programs) {
  // GPU drivers make local sockets. A datagram needs no `connect`, and SOCK_RAW means the same.
  const scmp_arg_cmp is_datagram{1, SCMP_CMP_MASKED_EQ, 0b1110, SOCK_DGRAM};
  std::vector<Rule> rules = {{"socket", {{0, SCMP_CMP_NE, AF_UNIX}}},
                             {"socket", is_datagram},
                             {"socketpair", is_datagram},
                             {"prlimit64", {{0, SCMP_CMP_NE, 0}}},
                             {"prctl", {{0, SCMP_CMP_MASKED_EQ, UINT32_MAX, PR_SET_PDEATHSIG}}}};
  for (const char* call : kRefused) rules.push_back({call});
  if (starts_programs) return rules;
  // The flags of clone3 are out of a filter's sight. Without it, the C library falls back on clone.
  rules.insert(rules.end(), {{"fork"},
                             {"vfork"},
                             {"execve"},
                             {"execveat"},
                             {"clone", {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, 0}}},
                             {"clone3", {}, ENOSYS}});
  return rules;
}

}  // namespace

// With no filter given, a kernel that takes filters says EFAULT.
bool CanFilterSystemCalls() {
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, nullptr, 0, 0) != 0 && errno == EFAULT;
}

absl::Status FilterSystemCalls(bool starts_programs) {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                 seccomp_release);
  if (filter == nullptr) return absl::InternalError("cannot make a seccomp filter");
  for (const auto& [call, condition, error] : Rules(starts_programs)) {
    const int number = seccomp_syscall_resolve_name(call);
    if (number < 0) continue;  // This architecture lacks it.
    const int result = seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(error), number,
                                              condition ? 1 : 0, condition ? &*condition : nullptr);
    if (result != 0) return absl::ErrnoToStatus(-result, call);
  }
  return absl::ErrnoToStatus(-seccomp_load(filter.get()), "seccomp");
}

}  // namespace tenon
