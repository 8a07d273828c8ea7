// Where a node came from, and errors that point there.

#ifndef TENON_COMPILER_GRAPH_ORIGIN_H_
#define TENON_COMPILER_GRAPH_ORIGIN_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace tenon::graph {

// A file of graph text.
class SourceFile {
 public:
  SourceFile(std::string name, std::string text);

  std::string_view text() const { return text_; }

  // "FILE:LINE:COLUMN". Both count from 1, and a column is a character.
  std::string Locate(int64_t offset) const;
  // Two lines: the one that holds `offset`, cut short if it is long, and a caret beneath.
  std::string Excerpt(int64_t offset) const;

 private:
  // The line that holds `offset`, from 0.
  int64_t LineOf(int64_t offset) const;

  std::string name_;
  std::string text_;
  std::vector<int64_t> line_starts_;
};

struct Origin {
  // "FILE:LINE:COLUMN" for text; otherwise the name, or else "node N", or else nothing.
  std::string ToString() const;
  // "ORIGIN: TEXT", or with no origin the text alone.
  std::string Before(std::string_view text) const;

  // `status` with this origin before its message and, for text, the line and a caret after it.
  absl::Status Blame(const absl::Status& status) const;

  std::string name;  // Such as an ONNX node's.
  std::shared_ptr<const SourceFile> file;
  // An offset in the file or, with none, an index in a module's table of nodes. -1 if unknown.
  int64_t position = -1;
};

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_ORIGIN_H_
