// No macro can make a directive, so each one is spelt out in the source once its lines are joined.
// The check does not tell comments and strings from code: it refuses what it is not sure of.

#include "compiler/backends/cuda/foreign/includes.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status.h"

namespace tenon::backends {
namespace {

constexpr std::string_view kFileDirectives[] = {"include", "import", "embed"};
// What may stand before a directive's name: its sign in each spelling, or a comment.
constexpr std::string_view kLeads[] = {"#", "%:", "?\?=", "*/"};
// The operators that look for a file, which macros could also paste together, read none of it.
constexpr std::string_view kProbes[] = {"__has_include", "__has_embed"};

constexpr char kIntegers[] = R"(#pragma once
typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long int64_t;
typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t;
typedef unsigned long uint64_t; typedef long intptr_t; typedef unsigned long uintptr_t;
typedef unsigned uint;
namespace std {
using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::uint8_t; using ::uint16_t;
using ::uint32_t; using ::uint64_t; using ::uintptr_t; using ::size_t;
}
)";
constexpr char kLimits[] = R"(#pragma once
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295U
#define FLT_MAX 3.402823466e+38F
#define FLT_MIN 1.175494351e-38F
#define FLT_EPSILON 1.192092896e-7F
#define DBL_MAX 1.7976931348623157e+308
)";
constexpr char kMath[] = R"(#pragma once
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#define M_PI 3.14159265358979323846
)";
constexpr char kRuntime[] = "#include <stdint.h>\n#include <limits.h>\n#include <math.h>\n";
constexpr char kSameIntegers[] = "#include <stdint.h>\n";
constexpr char kSameLimits[] = "#include <limits.h>\n";

constexpr Header kHeaders[] = {
    {"stdint.h", kIntegers},  {"cstdint", kSameIntegers},
    {"limits.h", kLimits},    {"climits", kSameLimits},
    {"float.h", kSameLimits}, {"cfloat", kSameLimits},
    {"math.h", kMath},        {"cmath", "#include <math.h>\n"},
    {"cuda.h", kRuntime},     {"cuda_runtime.h", kRuntime},
    {"assert.h", ""},         {"cassert", ""},
    {"stddef.h", ""},         {"cstddef", ""},
    {"stdio.h", ""},          {"cstdio", ""},
    {"stdlib.h", ""},         {"cstdlib", ""},
};

// Whether a compiler might skip it. Some skip a byte order mark, or other spaces of Unicode.
bool IsBlank(char c) { return !absl::ascii_isgraph(c); }

std::string WithLinesJoined(std::string_view source) {
  std::string joined;
  while (!source.empty()) {
    const size_t mark = source.starts_with("?\?/") ? 3 : 1;
    const size_t end = source.find_first_not_of(" \t\v\f", mark);
    if ((mark == 3 || source[0] == '\\') && end != std::string_view::npos &&
        (source[end] == '\n' || source[end] == '\r')) {
      source.remove_prefix(end + (source.substr(end).starts_with("\r\n") ? 2 : 1));
    } else {
      joined.push_back(source[0]);
      source.remove_prefix(1);
    }
  }
  return joined;
}

// `rest` follows the word "include".
bool NamesPlainHeader(std::string_view rest) {
  rest.remove_prefix(std::min(rest.find_first_not_of(" \t"), rest.size()));
  if (!rest.starts_with('<') && !rest.starts_with('"')) return false;
  const size_t end = rest.find(rest[0] == '<' ? '>' : '"', 1);
  const std::string_view name = rest.substr(1, end - 1);
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_./-", c);
  };
  return end != std::string_view::npos && std::ranges::all_of(name, is_plain) &&
         !name.starts_with('/') && !absl::StrContains(name, "..");
}

}  // namespace

absl::Status CheckIncludes(std::string_view source) {
  const std::string joined = WithLinesJoined(source);
  const std::string_view text = joined;
  size_t lead_end = 0;  // Just after the last character that is not blank.
  for (size_t at = 0; at < text.size(); ++at) {
    if (IsBlank(text[at])) continue;
    const std::string_view before = text.substr(0, std::exchange(lead_end, at + 1));
    const std::string_view rest = text.substr(at);
    const auto starts = [&](std::string_view word) { return rest.starts_with(word); };
    const bool is_directive =
        std::ranges::any_of(kFileDirectives, starts) &&
        std::ranges::any_of(kLeads, [&](std::string_view lead) { return before.ends_with(lead); });
    if (!is_directive && std::ranges::none_of(kProbes, starts)) continue;
    if (rest.starts_with("include") && NamesPlainHeader(rest.substr(kFileDirectives[0].size())))
      continue;
    constexpr size_t kShown = 80;
    return InputError(
        "it may include only the CUDA toolkit's headers, each by its plain name, and it has: ",
        rest.substr(0, std::min(rest.find_first_of("\r\n"), kShown)));
  }
  return absl::OkStatus();
}

std::span<const Header> StandardHeaders() { return kHeaders; }

}  // namespace tenon::backends
