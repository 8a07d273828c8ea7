#include "compiler/target/target_map.h"

#include <algorithm>
#include <initializer_list>
#include <string>

#include "base/status.h"
#include "compiler/target/target.h"
#include "tenon/v1/target.pb.h"

namespace tenon {
namespace {

absl::StatusOr<Target> ParseCpuTarget(std::string_view text) {
  TENON_ASSIGN_OR_RETURN(Target target, Target::Parse(text));
  if (target.kind != "llvm") {
    return Unsupported("there is no code generator for ", target.kind, " targets; use llvm");
  }
  return target;
}

// The one target that everything runs on.
absl::StatusOr<Target> SoleTarget(const v1::TargetMap& map) {
  Target sole{.kind = "llvm"};
  for (const std::string& text : map.targets()) {
    TENON_ASSIGN_OR_RETURN(sole, ParseCpuTarget(text));
  }
  if (map.targets_size() > 1) {
    return InputError("a target map takes one target for each kind of device, and this one has ",
                      map.targets_size(), " for the CPU");
  }
  if (!map.host().empty()) {
    TENON_ASSIGN_OR_RETURN(const Target host, ParseCpuTarget(map.host()));
    if (sole.options.empty()) sole = host;
    if (!host.options.empty() && host.options != sole.options) {
      return InputError("the host is \"", host.ToString(), "\" and the CPU target is \"",
                        sole.ToString(), "\", but they are one processor");
    }
  }
  const std::string& device = map.default_device();
  if (!device.empty() && device != "cpu" && device != "cpu:0") {
    return InputError("the default device is ", device, ", but the targets give only cpu:0");
  }
  return sole;
}

// The highest x86-64 level that the device reaches. Levels rather than processor names, so that
// the machines of a mixed farm share artifacts.
std::string_view X86Level(const v1::Device& device) {
  const auto has = [&](std::initializer_list<std::string_view> features) {
    return std::ranges::all_of(features, [&](std::string_view feature) {
      return std::ranges::count(device.features(), feature) > 0;
    });
  };
  if (!has({"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"})) return "x86-64";
  if (!has({"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"})) return "x86-64-v2";
  if (!has({"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"})) return "x86-64-v3";
  return "x86-64-v4";
}

void DescribeDevice(const v1::Device& device, Target& target) {
  target.options["mtriple"] = device.architecture() + "-linux-gnu";
  target.options["mcpu"] = device.architecture() == "x86_64" ? X86Level(device) : "generic";
  if (device.l1_cache_bytes() > 0) {
    target.options.emplace("l1-cache", absl::StrCat(device.l1_cache_bytes()));
  }
  if (device.l2_cache_bytes() > 0) {
    target.options.emplace("l2-cache", absl::StrCat(device.l2_cache_bytes()));
  }
}

}  // namespace

absl::StatusOr<bool> NeedsResolving(const v1::TargetMap& map) {
  TENON_ASSIGN_OR_RETURN(const Target target, SoleTarget(map));
  return ArchitectureOf(target).empty();
}

absl::StatusOr<v1::DeviceRequirement> RequirementOf(const v1::TargetMap& map) {
  TENON_ASSIGN_OR_RETURN(const Target target, SoleTarget(map));
  v1::DeviceRequirement requirement;
  requirement.set_kind("cpu");
  requirement.set_architecture(ArchitectureOf(target));
  return requirement;
}

absl::StatusOr<v1::TargetMap> ResolveTargetMap(const v1::TargetMap& map, const v1::Device* device) {
  TENON_ASSIGN_OR_RETURN(Target target, SoleTarget(map));
  if (ArchitectureOf(target).empty()) {
    target.options["mcpu"] = "x86-64-v3";
    if (device != nullptr) DescribeDevice(*device, target);
  }
  const std::string architecture = ArchitectureOf(target);
  target.options["mtriple"] = architecture + "-linux-gnu";
  const std::string cpu = target.Option("mcpu");
  if (cpu.empty() || cpu == "arm64") {
    target.options["mcpu"] = architecture == "x86_64" ? "x86-64" : "generic";
  }

  v1::TargetMap resolved;
  resolved.add_targets(target.ToString());
  resolved.set_host(target.ToString());
  resolved.set_default_device("cpu:0");
  return resolved;
}

}  // namespace tenon
