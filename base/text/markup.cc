#include "base/text/markup.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "utf8_validity.h"

namespace tenon {
namespace {

// The length of the UTF-8 character at the start of `text`, or 0 if there is none that XML allows
// and that prints.
size_t CharacterLength(std::string_view text) {
  const int leading_ones = std::countl_one(static_cast<unsigned char>(text[0]));
  const std::string_view character = text.substr(0, std::max(leading_ones, 1));
  if (!utf8_range::IsStructurallyValid(character)) return 0;
  // UTF-8 sorts as its code points do.
  const bool is_control = (character < " " && character != "\n" && character != "\t") ||
                          (character >= "\x7F" && character < "\u00A0");
  return is_control || character == "\uFFFE" || character == "\uFFFF" ? 0 : character.size();
}

}  // namespace

EscapedText Escape(std::string_view text, int max_columns) {
  EscapedText markup;
  while (!text.empty()) {
    const size_t length = CharacterLength(text);
    const std::string_view character = length == 0 ? "\uFFFD" : text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
    const int columns = length >= 3 ? 2 : 1;  // Most such characters are wide.
    if (markup.columns + columns + (text.empty() ? 0 : 1) > max_columns) {
      return {markup.xml + "\u2026", markup.columns + 1};
    }
    markup.columns += columns;
    if (character.find_first_of("<>&\"'") == 0) {
      absl::StrAppend(&markup.xml, "&#", static_cast<int>(character[0]), ";");
    } else {
      markup.xml += character;
    }
  }
  return markup;
}

}  // namespace tenon
