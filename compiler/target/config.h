// The compilation config: the targets of one compile, with its host and its default device chosen.

#ifndef TENON_COMPILER_TARGET_CONFIG_H_
#define TENON_COMPILER_TARGET_CONFIG_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/target/target.h"
#include "compiler/target/virtual_device.h"

namespace tenon {

// A virtual device whose kind and id are stated, and the target that generates code for it.
struct CanonicalDevice {
  bool operator==(const CanonicalDevice&) const = default;

  VirtualDevice device;
  Target target;
};

class CompilationConfig {
 public:
  // `targets` has at least one target, and at most one for each kind of device. The host is `host`,
  // or else the one that the targets name, or else the CPU target, or else a bare llvm. An open
  // `default_device` means the only target's device or, among several targets, the CPU.
  static absl::StatusOr<CompilationConfig> Create(std::vector<Target> targets,
                                                  std::optional<Target> host,
                                                  const VirtualDevice& default_device);

  // Each has the host target as its host.
  const std::vector<Target>& targets() const { return targets_; }

  // Where shapes, sizes and offsets are computed.
  const CanonicalDevice& host() const { return host_; }
  // Where operators with no placement go.
  const CanonicalDevice& default_device() const { return default_device_; }

  // `device` with its target, and with id 0 if that was open. It is an input error if its kind is
  // open or has no target. With no CPU among the targets, the host's serves for one.
  absl::StatusOr<CanonicalDevice> Canonical(const VirtualDevice& device) const;

  // The target, without a host, of all the code for cpu:0, cpu:1 and so on. They and the host are
  // one processor, so it is an input error if the host's target and the CPU's differ.
  absl::StatusOr<Target> ProcessorTarget() const;

 private:
  CompilationConfig() = default;

  std::vector<Target> targets_;
  CanonicalDevice host_;
  CanonicalDevice default_device_;
};

}  // namespace tenon

#endif  // TENON_COMPILER_TARGET_CONFIG_H_
