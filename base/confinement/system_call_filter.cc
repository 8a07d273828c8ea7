#include "base/confinement/system_call_filter.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <memory>
#include <vector>

namespace tenon {
namespace {

constexpr const char* kRefused[] = {
    // The network, and the sockets of other programs.
    "connect", "io_uring_setup",
    // Other processes.
    "ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd", "setpriority", "ioprio_set",
    "setsid", "setpgid", "shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl",
    "msgget", "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink",
    // Files.
    "chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "fchown", "lchown", "fchownat", "truncate",
    "utime", "utimes", "futimesat", "utimensat", "setxattr", "lsetxattr", "fsetxattr", "setxattrat",
    "removexattr", "lremovexattr", "fremovexattr", "removexattrat", "open_by_handle_at",
    // The kernel.
    "add_key", "request_key", "keyctl", "bpf", "perf_event_open", "userfaultfd", "unshare", "setns",
    "mount", "syslog"};

// A call, or those uses of it in which the arguments meet every condition.
struct Rule {
  const char* call;
  std::vector<scmp_arg_cmp> conditions;
  int error = EACCES;
};

// The kernel ignores the upper half of an `int`.
scmp_arg_cmp IntIs(unsigned argument, uint32_t value) {
  return {argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value};
}

// Before Linux 6.2, Landlock lets a file be emptied by an open that does not ask to write.
void RefuseTruncation(std::vector<Rule>& rules) {
  for (const uint32_t mode : {O_RDONLY, O_ACCMODE}) {
    rules.push_back({"open", {{1, SCMP_CMP_MASKED_EQ, O_ACCMODE | O_TRUNC, mode | O_TRUNC}}});
    rules.push_back({"openat", {{2, SCMP_CMP_MASKED_EQ, O_ACCMODE | O_TRUNC, mode | O_TRUNC}}});
  }
  rules.push_back({"openat2", {}, ENOSYS});  // Its flags are out of a filter's sight.
}

void RefuseSignals(std::vector<Rule>& rules) {
  const scmp_arg_cmp is_for_another{0, SCMP_CMP_NE, static_cast<scmp_datum_t>(getpid())};
  for (const char* call : {"kill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"})
    rules.push_back({call, {is_for_another}, EPERM});
  for (const char* call : {"tkill", "pidfd_send_signal"}) rules.push_back({call, {}, EPERM});
  // A descriptor's owner gets its signals.
  for (const uint32_t command : {F_SETOWN, F_SETOWN_EX})
    rules.push_back({"fcntl", {IntIs(1, command)}, EPERM});
  for (const uint32_t command : {FIOSETOWN, SIOCSPGRP})
    rules.push_back({"ioctl", {IntIs(1, command)}, EPERM});
}

std::vector<Rule> Rules(const FilterOptions& options) {
  // GPU drivers make local sockets. A datagram needs no `connect`, and SOCK_RAW means the same.
  const scmp_arg_cmp is_datagram{1, SCMP_CMP_MASKED_EQ, 0b1110, SOCK_DGRAM};
  std::vector<Rule> rules = {{"socket", {{0, SCMP_CMP_NE, AF_UNIX}}},
                             {"socket", {is_datagram}},
                             {"socketpair", {is_datagram}},
                             {"prlimit64", {{0, SCMP_CMP_NE, 0}}},
                             {"prctl", {IntIs(0, PR_SET_PDEATHSIG), {1, SCMP_CMP_NE, SIGKILL}}}};
  for (const char* call : kRefused) rules.push_back({call});
  // Later executors would inherit a setting that this one made on the daemon. 0 means the calling
  // thread.
  for (const char* call :
       {"sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler"})
    rules.push_back({call, {{0, SCMP_CMP_NE, 0}}, EPERM});
  RefuseTruncation(rules);
  if (options.filters_signals) RefuseSignals(rules);
  if (options.starts_programs) return rules;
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

absl::Status FilterSystemCalls(const FilterOptions& options) {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                 seccomp_release);
  if (filter == nullptr) return absl::InternalError("cannot make a seccomp filter");
  for (const auto& [call, conditions, error] : Rules(options)) {
    const int number = seccomp_syscall_resolve_name(call);
    if (number < 0) continue;  // This architecture lacks it.
    const int result = seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(error), number,
                                              conditions.size(), conditions.data());
    if (result != 0) return absl::ErrnoToStatus(-result, call);
  }
  return absl::ErrnoToStatus(-seccomp_load(filter.get()), "seccomp");
}

}  // namespace tenon
