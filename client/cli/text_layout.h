// Numbers and tables, for people.

#ifndef TENON_CLIENT_CLI_TEXT_LAYOUT_H_
#define TENON_CLIENT_CLI_TEXT_LAYOUT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::cli {

// Three significant digits, in the unit that suits: "812 us", "12.3 ms", "1.50 s".
std::string FormatMilliseconds(double milliseconds);

// "512 B", "44.6 MiB".
std::string FormatBytes(uint64_t bytes);

// "1 kernel", "2 kernels".
std::string Counted(uint64_t count, std::string_view noun);

using Table = std::vector<std::vector<std::string>>;

// A line for each row, with the columns aligned.
std::string FormatTable(const Table& rows);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_TEXT_LAYOUT_H_
