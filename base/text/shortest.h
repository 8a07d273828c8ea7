#ifndef TENON_BASE_TEXT_SHORTEST_H_
#define TENON_BASE_TEXT_SHORTEST_H_

#include <array>
#include <charconv>
#include <string>

namespace tenon {

// The fewest digits that read back as `value`, in its own type. absl::StrCat gives six.
template <typename Number>
std::string ShortestText(Number value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

}  // namespace tenon

#endif  // TENON_BASE_TEXT_SHORTEST_H_
