#include "base/text/markup.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"

namespace tenon {
namespace {

// The length of the UTF-8 character at the start of `text`, or 0 if there is none that XML allows
// and that prints.
size_t CharacterLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return (lead >= ' ' && lead != 0x7f) || lead == '\n' || lead == '\t' ? 1 : 0;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7f >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr uint32_t kLeast[] = {0xa0, 0x800, 0x10000};  // By length, from 2.
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool is_allowed = !is_surrogate && code != 0xfffe && code != 0xffff && code <= 0x10ffff;
  return is_allowed && code >= kLeast[length - 2] ? length : 0;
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
