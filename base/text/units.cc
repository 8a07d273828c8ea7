#include "base/text/units.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace tenon {
namespace {

std::string WithUnit(double value, std::string_view unit) {
  const int decimals = value < 9.995 ? 2 : value < 99.95 ? 1 : 0;
  return absl::StrFormat("%.*f %s", decimals, value, unit);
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

std::string Listed(const std::vector<std::string>& items, std::string_view conjunction) {
  if (items.size() < 2) return absl::StrJoin(items, "");
  return absl::StrCat(absl::StrJoin(items.begin(), items.end() - 1, ", "), " ", conjunction, " ",
                      items.back());
}

}  // namespace tenon
