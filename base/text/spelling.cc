#include "base/text/spelling.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace tenon {
namespace {

// Comparing takes time in the product of two lengths, and nobody types a longer name.
constexpr size_t kMaxLength = 256;

// Levenshtein distance, ignoring case.
size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t change = absl::ascii_tolower(letter) == absl::ascii_tolower(to[i - 1]) ? 0 : 1;
      diagonal = std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + change}));
    }
  }
  return row.back();
}

}  // namespace

std::string DidYouMean(std::string_view name, const std::vector<std::string_view>& known) {
  if (known.empty() || name.size() > kMaxLength) return "";
  const auto distance = [&](std::string_view other) { return EditDistance(name, other); };
  const std::string_view nearest = *std::ranges::min_element(known, {}, distance);
  if (distance(nearest) > (name.size() + 1) / 3 + 1) return "";
  return absl::StrCat("; did you mean \"", nearest, "\"?");
}

}  // namespace tenon
