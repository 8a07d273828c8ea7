#include "compiler/backends/cuda/foreign/ptx_entry.h"

#include <algorithm>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/status.h"

namespace tenon::backends {
namespace {

using Words = std::span<const std::string_view>;

// Names, directives and numbers, and each other character by itself. Comments and strings go.
std::vector<std::string_view> WordsOf(std::string_view text) {
  const auto is_in_word = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '$'; };
  const auto length_through = [&](std::string_view end, size_t from) {
    const size_t found = text.find(end, from);
    return found == std::string_view::npos ? text.size() : found + end.size();
  };
  std::vector<std::string_view> words;
  for (size_t length = 1; !text.empty(); text.remove_prefix(std::exchange(length, 1))) {
    if (text.starts_with("//")) {
      length = length_through("\n", 2);
    } else if (text.starts_with("/*")) {
      length = length_through("*/", 2);
    } else if (text[0] == '"') {
      length = length_through("\"", 1);
    } else if (!absl::ascii_isspace(text[0])) {
      while ((text[0] == '.' || is_in_word(text[0])) && length < text.size() &&
             is_in_word(text[length]))
        ++length;
      words.push_back(text.substr(0, length));
    }
  }
  return words;
}

// Of a declaration, such as  .param .align 8 .b8 name [ 16 ]
absl::StatusOr<PtxParameter> ParameterOf(Words words) {
  for (const std::string_view word : words) {
    int bits = 0;
    if (word.size() < 3 || word[0] != '.' || !absl::SimpleAtoi(word.substr(2), &bits)) continue;
    int count = 1;
    if (words.size() > 2 && words.back() == "]" && !absl::SimpleAtoi(words.end()[-2], &count))
      break;
    return PtxParameter{word[1], int64_t{count} * (bits / 8)};
  }
  return InputError("its parameter \"", absl::StrJoin(words, " "), "\" is not PTX");
}

}  // namespace

bool PtxParameter::Takes(DType dtype) const {
  // Compilers declare a 16-bit float as an integer.
  return bytes == dtype.bytes() && bytes <= 8 &&
         (kind == 'b' || dtype.is_half() || (kind == 'f') == dtype.is_float());
}

std::string PtxParameter::ToString() const {
  const char* integer = bytes == 8 ? "a pointer or an integer" : "an integer";
  const char* known = kind == 'f' ? "a float" : integer;
  return absl::StrCat(kind == 'b' ? "a value" : known, " of ", bytes, " bytes");
}

std::string TargetOfPtx(std::string_view ptx) {
  const std::vector<std::string_view> words = WordsOf(ptx);
  const auto directive = std::ranges::find(words, ".target");
  return words.end() - directive < 2 ? "" : std::string(directive[1]);
}

absl::StatusOr<std::vector<PtxParameter>> ParametersOfEntry(std::string_view ptx,
                                                            std::string_view name) {
  const std::vector<std::string_view> words = WordsOf(ptx);
  std::vector<std::string_view> others;
  for (auto word = words.begin(); words.end() - word > 2; ++word) {
    if (*word != ".entry") continue;
    if (word[1] != name) {
      others.push_back(word[1]);
      continue;
    }
    std::vector<PtxParameter> parameters;
    const auto end = word[2] == "(" ? std::find(word, words.end(), ")") : word;
    for (word += 2; end - word > 1;) {
      const auto comma = std::find(word + 1, end, ",");
      TENON_ASSIGN_OR_RETURN(parameters.emplace_back(), ParameterOf({word + 1, comma}));
      word = comma;
    }
    return parameters;
  }
  return InputError("the PTX has no entry of that name; it has ",
                    others.empty() ? "none" : absl::StrJoin(others, ", "));
}

}  // namespace tenon::backends
