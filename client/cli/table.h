// Tables, for a terminal or a spreadsheet.

#ifndef TENON_CLIENT_CLI_TABLE_H_
#define TENON_CLIENT_CLI_TABLE_H_

#include <string>
#include <vector>

#include "client/cli/json.h"

namespace tenon::cli {

using Table = std::vector<std::vector<std::string>>;

// A line for each row, with the columns aligned. A control character is written as its escape.
std::string FormatTable(const Table& cells);

// RFC 4180, with a heading and these fields of each object. A text that a spreadsheet would take
// for a formula gets an apostrophe before it.
std::string FormatCsv(const std::vector<Json>& rows, const std::vector<std::string>& fields);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_TABLE_H_
