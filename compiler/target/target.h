// Targets, in TVM's spelling: a kind and its options, as in "llvm -mcpu=znver3".

#ifndef TENON_COMPILER_TARGET_TARGET_H_
#define TENON_COMPILER_TARGET_TARGET_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace tenon {

struct Target {
  // Reads a kind or a tag, such as "nvidia/h100", and then options, as "-name=value" or
  // "-name value". They replace those of a tag. A value with spaces takes quotes, as in
  // "cuda -host='llvm -mcpu=znver3'". An option that the kind lacks is an input error.
  static absl::StatusOr<Target> Parse(std::string_view text);

  // The VirtualDevice::kind that runs its code: "cpu" for llvm, and otherwise its own kind.
  std::string device_kind() const;

  // This target with another host, which loses any host of its own.
  Target WithHost(const Target& new_host) const;
  Target WithoutHost() const { return {kind, options, nullptr}; }

  // The option's value, or `fallback` if it is not set.
  std::string Option(std::string_view name, std::string_view fallback = "") const;
  int64_t IntOption(std::string_view name, int64_t fallback) const;

  // The canonical spelling, with options in alphabetical order and then the host.
  std::string ToString() const;

  bool operator==(const Target& other) const { return ToString() == other.ToString(); }

  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Target& target) {
    sink.Append(target.ToString());
  }

  std::string kind;
  std::map<std::string, std::string, std::less<>> options;
  // The target of the code that drives this one's. May be null.
  std::shared_ptr<const Target> host;
};

// The architecture of an llvm target: "x86_64" or "aarch64". Empty if its options do not say.
std::string ArchitectureOf(const Target& target);

}  // namespace tenon

#endif  // TENON_COMPILER_TARGET_TARGET_H_
