#include "compiler/graph/name_pattern.h"

#include <iterator>
#include <optional>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace tenon::graph {

// Not fnmatch: names hold brackets and backslashes, which must stand for themselves.
bool Matches(std::string_view pattern, std::string_view name) {
  size_t p = 0;
  size_t n = 0;
  std::optional<std::pair<size_t, size_t>> retry;  // Where the last star's match ends so far.
  while (n < name.size()) {
    if (p < pattern.size() && pattern[p] == '*') {
      retry = {++p, n};
    } else if (p < pattern.size() && pattern[p] == '?') {
      ++p;
      for (++n; n < name.size() && (name[n] & 0xC0) == 0x80;)
        ++n;  // The rest of a UTF-8 character.
    } else if (p < pattern.size() && pattern[p] == name[n]) {
      ++p;
      ++n;
    } else if (retry) {
      p = retry->first;
      n = ++retry->second;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

absl::Status MatchesNone(std::string_view flag, std::string_view pattern,
                         const std::set<std::string>& names) {
  constexpr int64_t kMostShown = 5;
  const auto last = std::next(names.begin(), std::min(std::ssize(names), kMostShown));
  return InputError(flag, " ", pattern, " matches no operator; ",
                    names.empty() ? "this model's operators have no names"
                                  : "names look like " + absl::StrJoin(names.begin(), last, ", "));
}

}  // namespace tenon::graph
