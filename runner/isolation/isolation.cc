#include "runner/isolation/isolation.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "base/confinement/landlock.h"
#include "base/confinement/system_call_filter.h"
#include "base/file.h"
#include "base/status.h"

namespace tenon::runner {
namespace {

namespace fs = std::filesystem;

void AllowAll(std::initializer_list<const char*> paths, FileAccess access, FileRules& rules) {
  for (const char* path : paths) {
    if (path != nullptr) rules.emplace_back(path, access);
  }
}

void AllowSystem(FileRules& rules) {
  AllowAll(
      {"/usr", "/lib", "/lib64", "/etc/ld.so.cache", "/proc/self", "/proc/cpuinfo", "/proc/meminfo",
       "/proc/stat", "/sys/fs/cgroup", "/sys/devices/system", "/sys/kernel/mm"},
      FileAccess::kRead, rules);
  AllowAll({"/dev/null", "/dev/urandom"}, FileAccess::kDevice, rules);
}

void AllowGpuDrivers(FileRules& rules) {
  AllowAll({"/sys", "/proc/driver", "/proc/devices", "/proc/modules", "/proc/sys/vm", "/opt",
            "/etc/OpenCL", std::getenv("OCL_ICD_VENDORS")},
           FileAccess::kRead, rules);
  for (const std::string_view folder :
       absl::StrSplit(absl::NullSafeStringView(std::getenv("LD_LIBRARY_PATH")), ':')) {
    if (folder.starts_with('/')) rules.emplace_back(folder, FileAccess::kRead);
  }
  // PREFIX/lib/libOpenCL.so comes with compilers and headers elsewhere in PREFIX.
  if (const char* loader = std::getenv("TENON_OPENCL")) {
    for (const char* part : {"bin", "lib", "share"})
      rules.emplace_back(fs::path(loader).parent_path().parent_path() / part, FileAccess::kRead);
  }
  for (const char* cache : {std::getenv("POCL_CACHE_DIR"), std::getenv("CUDA_CACHE_PATH")}) {
    if (cache != nullptr && MakeFolders(cache).ok()) rules.emplace_back(cache, FileAccess::kWrite);
  }
  rules.emplace_back("/proc/self/task", FileAccess::kDevice);  // Drivers name their threads.
  std::error_code ignored;
  for (const fs::directory_entry& node : fs::directory_iterator("/dev", ignored)) {
    const std::string name = node.path().filename();
    if (name.starts_with("nvidia") || name == "dri" || name == "kfd" || name == "dxg")
      rules.emplace_back(node.path(), FileAccess::kDevice);
  }
}

// Root keeps only its access to files, which Landlock then narrows.
absl::Status DropCapabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};
  if (syscall(SYS_capget, &header, sets) != 0) return absl::ErrnoToStatus(errno, "capget");
  const uint32_t kept = sets[0].effective & CAP_TO_MASK(CAP_DAC_OVERRIDE);
  sets[0] = {.effective = kept, .permitted = kept};
  sets[1] = {};
  return syscall(SYS_capset, &header, sets) == 0 ? absl::OkStatus()
                                                 : absl::ErrnoToStatus(errno, "capset");
}

}  // namespace

std::vector<std::string> AvailableIsolation() {
  std::vector<std::string> available;
  if (!CanFilterSystemCalls()) return available;
  if (LandlockVersion() >= 1) available.emplace_back("files");
  available.emplace_back("network");
  if (LandlockVersion() >= kLandlockWithScopes) available.emplace_back("processes");
  return available;
}

absl::Status Isolate(const Allowance& allowance) {
  const bool is_opencl = allowance.device.starts_with("opencl:");
  FileRules rules = {{allowance.scratch, FileAccess::kWrite}};
  for (const std::string& path : allowance.readable) rules.emplace_back(path, FileAccess::kRead);
  AllowSystem(rules);
  if (is_opencl || allowance.device.starts_with("cuda:")) AllowGpuDrivers(rules);
  for (const char* variable : {"HOME", "XDG_CACHE_HOME", "TMPDIR"})
    setenv(variable, allowance.scratch.c_str(), /*overwrite=*/1);

  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return absl::ErrnoToStatus(errno, "prctl");
  TENON_RETURN_IF_ERROR(DropCapabilities());
  if (LandlockVersion() >= 1) TENON_RETURN_IF_ERROR(RestrictFiles(rules));
  // An OpenCL driver may run a linker.
  return CanFilterSystemCalls() ? FilterSystemCalls(/*starts_programs=*/is_opencl)
                                : absl::OkStatus();
}

}  // namespace tenon::runner
