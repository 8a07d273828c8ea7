#include "compiler/target/target.h"

#include <algorithm>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/cpu_features.h"
#include "base/status.h"

namespace tenon {
namespace {

constexpr std::string_view kKinds[] = {"llvm", "cuda", "opencl", "metal", "vulkan", "ext_dev"};

struct OptionRule {
  std::string_view kind;
  std::string_view name;
  bool (*accepts)(std::string_view value);
  std::string_view expected;
};

bool IsWord(std::string_view value) {
  return !value.empty() && std::ranges::all_of(value, [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  });
}

bool IsLinuxTriple(std::string_view value) {
  return IsWord(value) && absl::StrContains(value, "-linux") &&
         (value.starts_with("x86_64-") || value.starts_with("aarch64-"));
}

bool IsFeatureList(std::string_view value) {
  const std::vector<std::string_view> items = absl::StrSplit(value, ',');
  return std::ranges::all_of(items, [](std::string_view item) {
    return (item.starts_with('+') || item.starts_with('-')) &&
           std::ranges::count(kCpuFeatures, item.substr(1), &CpuFeature::name) > 0;
  });
}

bool IsCacheSize(std::string_view value) {
  int64_t bytes = 0;
  return absl::SimpleAtoi(value, &bytes) && bytes >= 1024 && bytes <= (1 << 30);
}

bool IsVectorWidth(std::string_view value) {
  return value == "128" || value == "256" || value == "512";
}

constexpr OptionRule kOptionRules[] = {
    {"llvm", "mcpu", IsWord, "a processor's name, such as znver3"},
    {"llvm", "mtriple", IsLinuxTriple, "x86_64-linux-gnu or aarch64-linux-gnu"},
    {"llvm", "mattr", IsFeatureList, "instruction-set extensions, such as +avx2,+fma"},
    {"llvm", "l1-cache", IsCacheSize, "a size in bytes, from 1024 to 2^30"},
    {"llvm", "l2-cache", IsCacheSize, "a size in bytes, from 1024 to 2^30"},
    {"llvm", "vector-width", IsVectorWidth, "128, 256 or 512"},
    {"cuda", "arch", IsWord, "an architecture, such as sm_90"},
};

absl::Status CheckOption(std::string_view kind, std::string_view name, std::string_view value) {
  std::vector<std::string> known;
  for (const OptionRule& rule : kOptionRules) {
    if (rule.kind != kind) continue;
    if (rule.name == name) {
      if (rule.accepts(value)) return absl::OkStatus();
      return InputError("-", name, " is \"", value, "\"; expected ", rule.expected);
    }
    known.push_back(absl::StrCat("-", rule.name));
  }
  return InputError(kind, " has no option -", name, "; it has ",
                    known.empty() ? "none" : absl::StrJoin(known, ", "));
}

absl::StatusOr<Target> ParseWords(const std::vector<std::string_view>& words) {
  if (words.empty() || std::ranges::count(kKinds, words[0]) == 0) {
    return InputError("it must start with one of ", absl::StrJoin(kKinds, ", "));
  }
  Target target{.kind = std::string(words[0])};
  for (size_t i = 1; i < words.size(); ++i) {
    const size_t dashes = words[i].find_first_not_of('-');
    if (dashes != 1 && dashes != 2) return InputError("expected an option, found ", words[i]);
    auto [name, value] = std::pair<std::string, std::string>(
        absl::StrSplit(words[i].substr(dashes), absl::MaxSplits('=', 1)));
    if (!absl::StrContains(words[i], '=') && i + 1 < words.size()) value = words[++i];
    TENON_RETURN_IF_ERROR(CheckOption(target.kind, name, value));
    if (!target.options.emplace(name, value).second) return InputError("-", name, " is set twice");
  }
  return target;
}

}  // namespace

absl::StatusOr<Target> Target::Parse(std::string_view text) {
  absl::StatusOr<Target> target =
      ParseWords(absl::StrSplit(text, absl::ByAsciiWhitespace(), absl::SkipEmpty()));
  if (!target.ok()) return Annotate(target.status(), absl::StrCat("target \"", text, "\""));
  return target;
}

std::string Target::Option(std::string_view name, std::string_view fallback) const {
  const auto found = options.find(name);
  return found == options.end() ? std::string(fallback) : found->second;
}

int64_t Target::IntOption(std::string_view name, int64_t fallback) const {
  int64_t value = 0;
  return absl::SimpleAtoi(Option(name), &value) ? value : fallback;
}

std::string Target::ToString() const {
  std::string text = kind;
  for (const auto& [name, value] : options) absl::StrAppend(&text, " -", name, "=", value);
  return text;
}

std::string ArchitectureOf(const Target& target) {
  const std::string triple = target.Option("mtriple");
  if (!triple.empty()) return triple.substr(0, triple.find('-'));
  const std::string cpu = target.Option("mcpu", "native");
  if (cpu == "native") return target.options.contains("mattr") ? "x86_64" : "";
  for (const std::string_view family : {"arm64", "apple-", "cortex-", "neoverse-"}) {
    if (cpu.starts_with(family)) return "aarch64";
  }
  return "x86_64";
}

}  // namespace tenon
