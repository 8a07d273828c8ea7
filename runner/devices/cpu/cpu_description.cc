#include "runner/devices/cpu/cpu_description.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/devices/cpu_features.h"
#include "base/system/cores.h"
#include "tenon/v1/target.pb.h"

namespace tenon::runner {
namespace {

#if defined(__x86_64__)
constexpr std::string_view kArchitecture = "x86_64";
#elif defined(__aarch64__)
constexpr std::string_view kArchitecture = "aarch64";
#else
#error "Tenon runs on x86-64 and AArch64"
#endif

// A file of /proc or /sys, which cannot be mapped. Empty if it is missing.
std::string ReadSystemFile(const std::string& path) {
  std::ifstream file(path);
  std::string text(std::istreambuf_iterator<char>(file), {});
  absl::StripAsciiWhitespace(&text);
  return text;
}

uint64_t DataCacheBytes(int level) {
  for (int index = 0;; ++index) {
    const std::string folder = absl::StrCat("/sys/devices/system/cpu/cpu0/cache/index", index, "/");
    const std::string found = ReadSystemFile(folder + "level");
    if (found.empty()) return 0;
    if (found != absl::StrCat(level) || ReadSystemFile(folder + "type") == "Instruction") continue;
    uint64_t kibibytes = 0;
    const std::string size = ReadSystemFile(folder + "size");
    return absl::SimpleAtoi(absl::StripSuffix(size, "K"), &kibibytes) ? kibibytes * 1024 : 0;
  }
}

}  // namespace

v1::Device ParseCpuInfo(std::string_view architecture, std::string_view cpuinfo) {
  v1::Device device;
  device.set_name("cpu");
  device.set_kind("cpu");
  device.set_architecture(architecture);
  device.set_model(architecture);  // Linux names no model on AArch64.

  std::vector<std::vector<std::string_view>> flags_of_cores;
  for (const std::string_view line : absl::StrSplit(cpuinfo, '\n')) {
    const std::pair<std::string_view, std::string_view> field =
        absl::StrSplit(line, absl::MaxSplits(':', 1));
    const std::string_view key = absl::StripAsciiWhitespace(field.first);
    const std::string_view value = absl::StripAsciiWhitespace(field.second);
    if (key == "model name") device.set_model(value);
    if (key == "flags" || key == "Features") flags_of_cores.push_back(absl::StrSplit(value, ' '));
  }
  if (flags_of_cores.empty()) return device;
  for (const CpuFeature& feature : kCpuFeatures) {
    const auto has = [&](const auto& flags) { return absl::c_contains(flags, feature.linux_name); };
    if (feature.architecture == architecture && absl::c_all_of(flags_of_cores, has)) {
      device.add_features(feature.name);
    }
  }
  return device;
}

v1::Device DescribeCpu() {
  v1::Device device = ParseCpuInfo(kArchitecture, ReadSystemFile("/proc/cpuinfo"));
  device.set_cores(UsableCores());
  device.set_memory_bytes(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  device.set_l1_cache_bytes(DataCacheBytes(1));
  device.set_l2_cache_bytes(DataCacheBytes(2));
  device.set_last_cache_bytes(std::max(DataCacheBytes(2), DataCacheBytes(3)));
  return device;
}

}  // namespace tenon::runner
