// Targets, in TVM's spelling: a kind and its options, as in "llvm -mcpu=znver3".

#ifndef TENON_COMPILER_TARGET_TARGET_H_
#define TENON_COMPILER_TARGET_TARGET_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace tenon {

struct Target {
  // Accepts "-name=value" and "-name value". An option that the kind lacks is an input error.
  static absl::StatusOr<Target> Parse(std::string_view text);

  // The option's value, or `fallback` if it is not set.
  std::string Option(std::string_view name, std::string_view fallback = "") const;
  int64_t IntOption(std::string_view name, int64_t fallback) const;

  // The canonical spelling, with options in alphabetical order.
  std::string ToString() const;

  std::string kind;
  std::map<std::string, std::string, std::less<>> options;
};

// The architecture of an llvm target: "x86_64" or "aarch64". Empty if its options do not say.
std::string ArchitectureOf(const Target& target);

}  // namespace tenon

#endif  // TENON_COMPILER_TARGET_TARGET_H_
