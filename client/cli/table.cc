#include "client/cli/table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace tenon::cli {
namespace {

size_t CharacterCount(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string Printable(std::string_view text) {
  std::string shown;
  for (const char& c : text)
    shown += absl::ascii_iscntrl(c) ? absl::CEscape({&c, 1}) : std::string(1, c);
  return shown;
}

std::string CsvCell(const Json& value) {
  if (!value.is_string()) return Dump(value) == "null" ? "" : Dump(value);
  std::string text = value;
  if (!text.empty() && absl::StrContains("=+-@\t\r", text[0])) text.insert(0, "'");
  if (text.find_first_of(",;\"\r\n") == std::string::npos) return text;
  return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

}  // namespace

std::string FormatCsv(const std::vector<Json>& rows, const std::vector<std::string>& fields) {
  const auto line = [&](const auto& value_of) {
    const auto cell = [&](std::string* text, const std::string& field) {
      *text += CsvCell(value_of(field));
    };
    return absl::StrJoin(fields, ",", cell) + "\r\n";
  };
  std::string text = line([](const std::string& field) { return Json(field); });
  for (const Json& row : rows)
    text += line([&](const std::string& field) { return row.value(field, Json()); });
  return text;
}

std::string FormatTable(const Table& cells) {
  Table rows = cells;
  for (auto& row : rows) std::ranges::transform(row, row.begin(), Printable);
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], CharacterCount(row[i]));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line.append(row[i]).append(widths[i] - CharacterCount(row[i]) + 2, ' ');
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

}  // namespace tenon::cli
