#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_TOKENS_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_TOKENS_H_

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "base/status.h"

namespace tenon::runner::ptx {

// A token is a word, which may hold dots and "::", a string in quotes, or else one character.
// An empty one ends the text.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { Take(); }

  std::string_view next() const { return next_; }
  int line() const { return line_; }  // Of the token that was taken last.

  std::string_view Take() {
    line_ = next_line_;
    while (!rest_.empty() && (absl::ascii_isspace(rest_[0]) || rest_.starts_with("//"))) {
      next_line_ += rest_[0] == '\n' ? 1 : 0;
      rest_.remove_prefix(rest_[0] == '/' ? std::min(rest_.find('\n'), rest_.size()) : 1);
    }
    const auto is_word = [](char c) {
      return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '$' || c == '%';
    };
    const bool is_string = rest_.starts_with('"');
    size_t length = is_string ? rest_.find_first_of("\"\n", 1) + 1 : 0;
    while (!is_string && length < rest_.size()) {
      const size_t step = rest_.substr(length).starts_with("::") ? 2 : is_word(rest_[length]);
      if (step == 0) break;
      length += step;
    }
    const std::string_view token = rest_.substr(0, std::max<size_t>(length, 1));
    rest_.remove_prefix(token.size());
    return std::exchange(next_, token);
  }

  bool Accept(std::string_view token) { return next_ == token && !Take().empty(); }

  // The rest of the line of the token that was taken last.
  void SkipLine() {
    for (const int line = line_; !next_.empty() && next_line_ == line;) Take();
  }

  absl::Status Expect(std::string_view token) {
    if (Accept(token)) return absl::OkStatus();
    return InputError("expected \"", token, "\", and found \"", next_, "\"");
  }

  // An integer, or the bits of a float, as in 0f3F800000.
  absl::StatusOr<uint64_t> Number() {
    const bool is_negative = Accept("-");
    std::string_view digits = Take();
    const bool is_hex = digits.size() > 2 && digits[0] == '0' && absl::ascii_isalpha(digits[1]);
    if (is_hex) digits.remove_prefix(2);
    if (digits.ends_with('U')) digits.remove_suffix(1);
    uint64_t value = 0;
    const auto [end, error] =
        std::from_chars(digits.begin(), digits.end(), value, is_hex ? 16 : 10);
    if (error != std::errc() || end != digits.end())
      return InputError("\"", digits, "\" is no number");
    return is_negative ? -value : value;
  }

 private:
  std::string_view rest_;
  std::string_view next_;
  int line_ = 1;
  int next_line_ = 1;
};

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_TOKENS_H_
