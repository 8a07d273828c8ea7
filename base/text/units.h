// Numbers and lists, for people.

#ifndef TENON_BASE_TEXT_UNITS_H_
#define TENON_BASE_TEXT_UNITS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

// Three significant digits, in the unit that suits: "812 us", "12.3 ms", "1.50 s".
std::string FormatMilliseconds(double milliseconds);

// "512 B", "44.6 MiB".
std::string FormatBytes(uint64_t bytes);

// "1 kernel", "2 kernels".
std::string Counted(uint64_t count, std::string_view noun);

// With the conjunction "or": "a", "a or b", "a, b or c".
std::string Listed(const std::vector<std::string>& items, std::string_view conjunction);

}  // namespace tenon

#endif  // TENON_BASE_TEXT_UNITS_H_
