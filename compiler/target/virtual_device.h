// Virtual devices: where a program wants a value, before any runner is chosen.

#ifndef TENON_COMPILER_TARGET_VIRTUAL_DEVICE_H_
#define TENON_COMPILER_TARGET_VIRTUAL_DEVICE_H_

#include <compare>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace tenon {

// Any part may be open. Its target follows from its kind: see CompilationConfig::Canonical.
struct VirtualDevice {
  static constexpr int kOpenId = -1;

  // Reads KIND[:ID][/SCOPE], as in "cuda:1" or "cpu/scopeA". A kind of "?" is open.
  static absl::StatusOr<VirtualDevice> Parse(std::string_view text);

  // An input error unless the kind is known or open, and the id is in range.
  absl::Status Validate() const;

  bool is_open() const { return *this == VirtualDevice(); }

  // The same device in no particular memory.
  VirtualDevice Unscoped() const { return {kind, id, ""}; }

  // The inverse of Parse.
  std::string ToString() const;

  auto operator<=>(const VirtualDevice&) const = default;

  template <typename Sink>
  friend void AbslStringify(Sink& sink, const VirtualDevice& device) {
    sink.Append(device.ToString());
  }

  std::string kind;  // "cpu", "cuda", ...; empty if open.
  int id = kOpenId;
  std::string scope;  // Empty if open.
};

// What a VirtualDevice::kind may be: those of kDeviceKinds, and some that can only be planned.
std::vector<std::string_view> PlannableKinds();

}  // namespace tenon

#endif  // TENON_COMPILER_TARGET_VIRTUAL_DEVICE_H_
