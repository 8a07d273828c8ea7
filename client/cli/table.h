// Tables, for a terminal.

#ifndef TENON_CLIENT_CLI_TABLE_H_
#define TENON_CLIENT_CLI_TABLE_H_

#include <string>
#include <vector>

namespace tenon::cli {

using Table = std::vector<std::vector<std::string>>;

// A line for each row, with the columns aligned.
std::string FormatTable(const Table& rows);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_TABLE_H_
