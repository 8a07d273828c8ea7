// Suggestions for misspelt names.

#ifndef TENON_BASE_TEXT_SPELLING_H_
#define TENON_BASE_TEXT_SPELLING_H_

#include <string>
#include <string_view>
#include <vector>

namespace tenon {

// `; did you mean "NAME"?` for the one of `known` that is nearest to `name`, if it is near.
// Otherwise nothing.
std::string DidYouMean(std::string_view name, const std::vector<std::string_view>& known);

}  // namespace tenon

#endif  // TENON_BASE_TEXT_SPELLING_H_
