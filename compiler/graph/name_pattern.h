// The patterns by which users name a model's nodes: "*" is any text, and "?" any one character.

#ifndef TENON_COMPILER_GRAPH_NAME_PATTERN_H_
#define TENON_COMPILER_GRAPH_NAME_PATTERN_H_

#include <set>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace tenon::graph {

bool Matches(std::string_view pattern, std::string_view name);

// The input error for the pattern of a flag that matches none of `names`.
absl::Status MatchesNone(std::string_view flag, std::string_view pattern,
                         const std::set<std::string>& names);

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_NAME_PATTERN_H_
