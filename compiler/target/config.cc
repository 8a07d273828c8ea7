#include "compiler/target/config.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/devices/kinds.h"
#include "base/status.h"

namespace tenon {
namespace {

const Target* FindTarget(const std::vector<Target>& targets, std::string_view device_kind) {
  const auto found = std::ranges::find(targets, device_kind, &Target::device_kind);
  return found == targets.end() ? nullptr : &*found;
}

std::string ListKinds(const std::vector<Target>& targets) {
  return absl::StrJoin(targets, ", ",
                       [](std::string* out, const Target& target) { *out += target.kind; });
}

absl::Status CheckOneForEachKind(const std::vector<Target>& targets) {
  if (targets.empty()) return InputError("a target map needs at least one target");
  for (const Target& target : targets) {
    const auto count = std::ranges::count(targets, target.device_kind(), &Target::device_kind);
    if (count > 1) {
      return InputError("a target map takes one target for each kind of device, and this one has ",
                        count, " for ", target.device_kind());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Target> ChooseHost(const std::vector<Target>& targets) {
  const Target* named = nullptr;
  for (const Target& target : targets) {
    if (target.host == nullptr) continue;
    if (named != nullptr && *named != *target.host) {
      return InputError("the targets name two hosts, \"", *named, "\" and \"", *target.host,
                        "\"; choose one with --host");
    }
    named = target.host.get();
  }
  if (named != nullptr) return *named;
  const Target* cpu = FindTarget(targets, kCpuKind);
  return cpu != nullptr ? *cpu : Target{.kind = "llvm"};
}

absl::StatusOr<VirtualDevice> ChooseDefaultDevice(const std::vector<Target>& targets) {
  if (targets.size() == 1) return VirtualDevice{.kind = targets[0].device_kind()};
  if (FindTarget(targets, kCpuKind) != nullptr) return VirtualDevice{.kind = std::string(kCpuKind)};
  return InputError("the targets are ", ListKinds(targets),
                    ", and none is for the CPU; choose among them with --default-device");
}

}  // namespace

absl::StatusOr<CompilationConfig> CompilationConfig::Create(std::vector<Target> targets,
                                                            std::optional<Target> host,
                                                            const VirtualDevice& default_device) {
  TENON_RETURN_IF_ERROR(CheckOneForEachKind(targets));
  TENON_ASSIGN_OR_RETURN(const Target host_target, host ? *std::move(host) : ChooseHost(targets));
  if (host_target.device_kind() != kCpuKind) {
    return InputError("the host must be a CPU, and its target is \"", host_target, "\"");
  }
  TENON_ASSIGN_OR_RETURN(const VirtualDevice chosen,
                         default_device.is_open() ? ChooseDefaultDevice(targets) : default_device);

  CompilationConfig config;
  config.host_ = {{.kind = std::string(kCpuKind), .id = 0}, host_target.WithoutHost()};
  config.targets_ = std::move(targets);
  for (Target& target : config.targets_) target = target.WithHost(host_target);
  absl::StatusOr<CanonicalDevice> canonical = config.Canonical(chosen);
  if (!canonical.ok()) return Annotate(canonical.status(), "the default device");
  config.default_device_ = *std::move(canonical);
  return config;
}

absl::StatusOr<CanonicalDevice> CompilationConfig::Canonical(const VirtualDevice& device) const {
  TENON_RETURN_IF_ERROR(device.Validate());
  if (device.kind.empty()) return InputError("\"", device, "\" does not state its kind of device");
  const Target* target = FindTarget(targets_, device.kind);
  if (target == nullptr && device.kind != kCpuKind) {
    return InputError("there is no target for ", device, ", only ", ListKinds(targets_),
                      "; add --target ", device.kind);
  }
  return CanonicalDevice{{device.kind, std::max(device.id, 0), device.scope},
                         target != nullptr ? *target : host_.target};
}

absl::StatusOr<Target> CompilationConfig::ProcessorTarget() const {
  const Target* cpu = FindTarget(targets_, kCpuKind);
  if (cpu == nullptr || cpu->WithoutHost() == host_.target) return host_.target;
  return InputError("the host is \"", host_.target, "\" and the CPU target is \"",
                    cpu->WithoutHost(), "\", but they are one processor");
}

}  // namespace tenon
