#include "base/confinement/confinement.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "base/confinement/system_call_filter.h"
#include "base/testing/testing.h"

namespace tenon {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

// The errno with which `call` fails, in a child that has first done `confine`.
int ErrorOf(absl::FunctionRef<absl::Status()> confine, absl::FunctionRef<int64_t()> call) {
  const pid_t child = fork();
  if (child == 0) {
    CHECK_OK(confine());
    _exit(call() < 0 ? errno : 0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

// All that an old kernel's Landlock leaves to seccomp.
absl::Status FilterAlone() { return FilterSystemCalls({.filters_signals = true}); }

TEST(SystemCallFilter, RefusesToEmptyAFileThatIsNotOpenedForWriting) {
  if (!CanFilterSystemCalls()) GTEST_SKIP() << "this kernel has no seccomp";
  const ScratchFolder folder;
  const std::string path = folder.Write("blob", "bytes");
  for (const int mode : {O_RDONLY, O_ACCMODE})
    EXPECT_EQ(ErrorOf(FilterAlone, [&] { return open(path.c_str(), mode | O_TRUNC); }), EACCES);
  const open_how how{.flags = O_RDONLY | O_TRUNC};
  EXPECT_EQ(
      ErrorOf(FilterAlone,
              [&] { return syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof(how)); }),
      ENOSYS);
  EXPECT_EQ(folder.Read("blob"), "bytes");
  EXPECT_EQ(ErrorOf(FilterAlone, [&] { return open(path.c_str(), O_WRONLY | O_TRUNC); }), 0);
}

TEST(SystemCallFilter, LetsAProcessSignalAndScheduleOnlyItself) {
  if (!CanFilterSystemCalls()) GTEST_SKIP() << "this kernel has no seccomp";
  EXPECT_EQ(ErrorOf(FilterAlone, [] { return kill(getppid(), 0); }), EPERM);
  EXPECT_EQ(ErrorOf(FilterAlone, [] { return fcntl(STDERR_FILENO, F_SETOWN, getppid()); }), EPERM);
  const sched_param usual{};
  EXPECT_EQ(ErrorOf(FilterAlone, [&] { return sched_setparam(getppid(), &usual); }), EPERM);
  EXPECT_EQ(ErrorOf(FilterAlone, [] { return raise(SIGCONT); }), 0);
}

TEST(Confinement, GivesNoFolderOfSoftwareThatHoldsTheDataFolder) {
  if (std::ranges::count(AvailableIsolation(), "files") == 0)
    GTEST_SKIP() << "this kernel has no Landlock";
  const ScratchFolder folder;
  const std::string driver = folder.Write("lib/driver.so", "");
  const std::string blob = folder.Write("data/blobs/other", "");
  folder.Write("data/scratch/file", "");
  const auto confine = [&] {
    return Confine({.software = {folder.path(), folder.PathOf("lib")},
                    .scratch = folder.PathOf("data/scratch")});
  };
  EXPECT_EQ(ErrorOf(confine, [&] { return open(driver.c_str(), O_RDONLY); }), 0);
  EXPECT_EQ(ErrorOf(confine, [&] { return open(blob.c_str(), O_RDONLY); }), EACCES);
}

TEST(Confinement, PassesOnADriversVariablesAndNoSecret) {
  for (const char* name :
       {"AWS_SECRET_ACCESS_KEY", "DATABASE_URL", "TENON_TOKEN", "NVIDIA_API_KEY"})
    setenv(name, "hunter2", /*overwrite=*/1);
  setenv("CUDA_VISIBLE_DEVICES", "1", /*overwrite=*/1);
  const std::vector<std::string> kept = ConfinedEnvironment({"CUDA_", "NVIDIA_"});
  EXPECT_THAT(kept, Contains("CUDA_VISIBLE_DEVICES=1"));
  EXPECT_THAT(ConfinedEnvironment({}), Not(Contains("CUDA_VISIBLE_DEVICES=1")));
  EXPECT_THAT(kept, Not(Contains(HasSubstr("hunter2"))));
}

}  // namespace
}  // namespace tenon
