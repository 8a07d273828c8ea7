#include "compiler/graph/origin.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/status.h"

namespace tenon::graph {
namespace {

// The most bytes of a line to show on each side of a caret.
constexpr int64_t kExcerptReach = 100;

bool StartsCharacter(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) != 0x80; }

int64_t CharacterCount(std::string_view text) {
  return std::ranges::count_if(text, StartsCharacter);
}

}  // namespace

SourceFile::SourceFile(std::string name, std::string text)
    : name_(std::move(name)), text_(std::move(text)), line_starts_{0} {
  if (text_.starts_with("\xEF\xBB\xBF")) text_.erase(0, 3);  // A byte-order mark.
  for (int64_t i = 0; i < std::ssize(text_); ++i) {
    const bool ends_line = text_[i] == '\n' || (text_[i] == '\r' && text_[i + 1] != '\n');
    if (ends_line) line_starts_.push_back(i + 1);
  }
}

int64_t SourceFile::LineOf(int64_t offset) const {
  return std::ranges::upper_bound(line_starts_, offset) - line_starts_.begin() - 1;
}

std::string SourceFile::Locate(int64_t offset) const {
  const int64_t line = LineOf(offset);
  const int64_t start = line_starts_[line];
  return absl::StrCat(name_, ":", line + 1, ":",
                      CharacterCount(text().substr(start, offset - start)) + 1);
}

std::string SourceFile::Excerpt(int64_t offset) const {
  int64_t start = std::max(line_starts_[LineOf(offset)], offset - kExcerptReach);
  while (start < offset && !StartsCharacter(text_[start])) ++start;
  auto end = static_cast<int64_t>(std::min(text_.find_first_of("\r\n", offset), text_.size()));
  end = std::min(end, offset + kExcerptReach);
  while (end > offset && !StartsCharacter(text_[end])) --end;

  std::string line = text_.substr(start, end - start);
  std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
  const std::string margin(CharacterCount(text().substr(start, offset - start)), ' ');
  return absl::StrCat("  ", line, "\n  ", margin, "^");
}

std::string Origin::ToString() const {
  if (file != nullptr) return file->Locate(position);
  return !name.empty() || position < 0 ? name : absl::StrCat("node ", position);
}

std::string Origin::Before(std::string_view text) const {
  const std::string where = ToString();
  return absl::StrCat(where, where.empty() ? "" : ": ", text);
}

absl::Status Origin::Blame(const absl::Status& status) const {
  if (status.ok()) return status;
  if (file == nullptr) {
    return Annotate(Annotate(status, name), position < 0 ? "" : absl::StrCat("node ", position));
  }
  // The excerpt belongs under the first line. Any others are notes.
  const std::string_view message = status.message();
  const size_t first_line = std::min(message.find('\n'), message.size());
  return {status.code(), absl::StrCat(ToString(), ": error: ", message.substr(0, first_line), "\n",
                                      file->Excerpt(position), message.substr(first_line))};
}

}  // namespace tenon::graph
