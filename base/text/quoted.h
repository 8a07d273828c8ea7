#ifndef TENON_BASE_TEXT_QUOTED_H_
#define TENON_BASE_TEXT_QUOTED_H_

#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace tenon {

// A string literal, as the texts of both IRs and of the bytecode spell one.
inline std::string Quoted(std::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\"");
}

}  // namespace tenon

#endif  // TENON_BASE_TEXT_QUOTED_H_
