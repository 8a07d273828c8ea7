#include "client/cli/text_layout.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace tenon::cli {
namespace {

std::string WithUnit(double value, std::string_view unit) {
  const int decimals = value < 9.995 ? 2 : value < 99.95 ? 1 : 0;
  return absl::StrFormat("%.*f %s", decimals, value, unit);
}

size_t CharacterCount(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::string FormatMilliseconds(double milliseconds) {
  if (milliseconds < 1e-3) return WithUnit(milliseconds * 1e6, "ns");
  if (milliseconds < 1) return WithUnit(milliseconds * 1e3, "us");
  return milliseconds < 1e3 ? WithUnit(milliseconds, "ms") : WithUnit(milliseconds / 1e3, "s");
}

std::string FormatBytes(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size < 0x1p10) return absl::StrCat(bytes, " B");
  if (size < 0x1p20) return WithUnit(size / 0x1p10, "KiB");
  return size < 0x1p30 ? WithUnit(size / 0x1p20, "MiB") : WithUnit(size / 0x1p30, "GiB");
}

std::string Counted(uint64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string FormatTable(const Table& rows) {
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
