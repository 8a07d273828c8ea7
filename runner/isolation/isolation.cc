#include "runner/isolation/isolation.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/confinement/confinement.h"
#include "base/system/file.h"

namespace tenon::runner {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> PathsIn(const char* variable) {
  return absl::StrSplit(absl::NullSafeStringView(std::getenv(variable)), ':', absl::SkipEmpty());
}

// Those whose names start with one of `prefixes`.
std::vector<std::string> EntriesOf(const fs::path& folder,
                                   std::initializer_list<std::string_view> prefixes = {""}) {
  std::vector<std::string> entries;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (std::ranges::any_of(prefixes,
                            [&](std::string_view each) { return name.starts_with(each); }))
      entries.push_back(entry.path());
  }
  return entries;
}

void AllowSoftware(const std::vector<std::string>& paths, Confinement& confinement) {
  for (const std::string& path : paths) {
    if (path.starts_with('/')) confinement.software.push_back(path);
  }
}

// What a driver keeps there is code, so each group has a folder of its own.
void AllowCache(const char* variable, const std::string& group_id, Confinement& confinement) {
  const char* const chosen = std::getenv(variable);
  if (chosen == nullptr) return;
  const std::string folder = fs::path(chosen) / group_id;
  if (!MakePrivateFolder(folder).ok()) return;
  setenv(variable, folder.c_str(), /*overwrite=*/1);
  confinement.files.emplace_back(folder, FileAccess::kWrite);
}

void AllowGpuDrivers(const std::string& group_id, Confinement& confinement) {
  FileRules& files = confinement.files;
  for (const char* path :
       {"/sys", "/proc/driver", "/proc/devices", "/proc/modules", "/proc/sys/vm"})
    files.emplace_back(path, FileAccess::kRead);
  files.emplace_back("/proc/self/task", FileAccess::kDevice);  // Drivers name their threads.
  for (const std::string& node : EntriesOf("/dev", {"nvidia", "dri", "kfd", "dxg"}))
    files.emplace_back(node, FileAccess::kDevice);
  for (const char* folder : {"/opt", "/usr/local"})
    AllowSoftware(EntriesOf(folder, {"amdgpu", "cuda", "intel", "nvidia", "rocm"}), confinement);
  AllowSoftware(PathsIn("LD_LIBRARY_PATH"), confinement);
  for (const char* variable : {"POCL_CACHE_DIR", "CUDA_CACHE_PATH"})
    AllowCache(variable, group_id, confinement);
}

// Empty if there is none. It stays loaded, and starts no driver until it is called.
std::string LoadOpenClLoader() {
  const char* const chosen = std::getenv("TENON_OPENCL");
  void* const loader = dlopen(chosen != nullptr ? chosen : "libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  const link_map* map = nullptr;
  if (loader == nullptr || dlinfo(loader, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0)
    return "";
  return map->l_name;
}

// A loader finds each driver through a file, in a folder of vendors, that holds its library's name.
void AllowOpenClDrivers(Confinement& confinement) {
  std::vector<std::string> libraries = PathsIn("OCL_ICD_FILENAMES");
  std::vector<std::string> vendors = {"/etc/OpenCL/vendors"};
  for (const char* variable : {"OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"})
    std::ranges::copy(PathsIn(variable), std::back_inserter(vendors));
  if (const std::string loader = LoadOpenClLoader(); !loader.empty()) {
    std::error_code ignored;
    libraries.push_back(fs::absolute(loader, ignored));
    vendors.push_back(fs::canonical(loader, ignored).parent_path().parent_path() /
                      "etc/OpenCL/vendors");
  }
  for (const std::string& place : vendors) {
    confinement.files.emplace_back(place, FileAccess::kRead);
    std::vector<std::string> files = EntriesOf(place);
    files.push_back(place);  // A variable may name one such file.
    for (const std::string& file : files) {
      std::string library;
      if (!file.ends_with(".icd") || !std::getline(std::ifstream(file), library)) continue;
      confinement.files.emplace_back(file, FileAccess::kRead);  // It may be a link to elsewhere.
      libraries.emplace_back(absl::StripAsciiWhitespace(library));
    }
  }
  for (const std::string& library : libraries) {
    if (library.starts_with('/')) AllowSoftware(PackageFoldersOf(library), confinement);
  }
}

}  // namespace

absl::Status Isolate(const Allowance& allowance) {
  const bool is_opencl = allowance.device.starts_with("opencl:");
  // An OpenCL driver may run a linker.
  Confinement confinement{.scratch = allowance.scratch, .starts_programs = is_opencl};
  for (const std::string& path : allowance.readable)
    confinement.files.emplace_back(path, FileAccess::kRead);
  if (is_opencl || allowance.device.starts_with("cuda:"))
    AllowGpuDrivers(allowance.group_id, confinement);
  if (is_opencl) AllowOpenClDrivers(confinement);
  return Confine(std::move(confinement));
}

}  // namespace tenon::runner
