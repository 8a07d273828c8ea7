#include "base/confinement/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/process/descriptor.h"

namespace tenon {
namespace {

// The toolchain's headers stop at Landlock's first version.
constexpr uint64_t kRefer = 1U << 13;          // From version 2.
constexpr uint64_t kTruncate = 1U << 14;       // From version 3.
constexpr uint64_t kControlDevice = 1U << 15;  // From version 5.
constexpr uint64_t kScopeSocketsAndSignals = 3;

struct Ruleset {
  uint64_t files = 0;
  uint64_t network = 0;
  uint64_t scopes = 0;
};

constexpr uint64_t kReadFile = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE;
constexpr uint64_t kUseFile =
    kReadFile | LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate | kControlDevice;

uint64_t KnownRights(int version) {
  return (kRefer - 1) | (version >= 2 ? kRefer : 0) | (version >= 3 ? kTruncate : 0) |
         (version >= 5 ? kControlDevice : 0);
}

uint64_t RightsOf(FileAccess access) {
  if (access == FileAccess::kRead) return kReadFile | LANDLOCK_ACCESS_FS_READ_DIR;
  if (access == FileAccess::kDevice) return kUseFile | LANDLOCK_ACCESS_FS_READ_DIR;
  return kUseFile | kRefer | LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |
         LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
         LANDLOCK_ACCESS_FS_REMOVE_DIR;
}

}  // namespace

int LandlockVersion() {
  return std::max(0, static_cast<int>(syscall(SYS_landlock_create_ruleset, nullptr, 0,
                                              LANDLOCK_CREATE_RULESET_VERSION)));
}

absl::Status RestrictFiles(const FileRules& rules) {
  const int version = LandlockVersion();
  const Ruleset handled{.files = KnownRights(version),
                        .scopes = version >= kLandlockWithScopes ? kScopeSocketsAndSignals : 0};
  const Descriptor ruleset(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0)));
  if (ruleset.number() < 0) return absl::ErrnoToStatus(errno, "Landlock");
  for (const auto& [path, access] : rules) {
    // The descriptor stays open. Otherwise /proc may give the path a new inode, which the rule
    // would not cover.
    const int file = open(path.c_str(), O_PATH | O_CLOEXEC);
    struct stat info{};
    if (file < 0 || fstat(file, &info) != 0) continue;
    const landlock_path_beneath_attr rule{
        .allowed_access =
            RightsOf(access) & handled.files & (S_ISDIR(info.st_mode) ? UINT64_MAX : kUseFile),
        .parent_fd = file};
    if (syscall(SYS_landlock_add_rule, ruleset.number(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0)
      return absl::ErrnoToStatus(errno, "Landlock, for " + path);
  }
  if (syscall(SYS_landlock_restrict_self, ruleset.number(), 0) != 0)
    return absl::ErrnoToStatus(errno, "Landlock");
  return absl::OkStatus();
}

}  // namespace tenon
