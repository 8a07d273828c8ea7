// Any bytes as text of XML or HTML.

#ifndef TENON_BASE_TEXT_MARKUP_H_
#define TENON_BASE_TEXT_MARKUP_H_

#include <limits>
#include <string>
#include <string_view>

namespace tenon {

struct EscapedText {
  std::string xml;  // Safe between tags, and within a quoted attribute.
  int columns = 0;  // About its width, in a monospaced font.
};

// What is not UTF-8, or does not print, becomes U+FFFD. The text ends in an ellipsis where it would
// pass `max_columns`.
EscapedText Escape(std::string_view text, int max_columns = std::numeric_limits<int>::max());

}  // namespace tenon

#endif  // TENON_BASE_TEXT_MARKUP_H_
