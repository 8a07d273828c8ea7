// Reads what is known before a program runs: constants, devices and the values of attributes.

#ifndef TENON_COMPILER_SYNTAX_VALUE_PARSER_H_
#define TENON_COMPILER_SYNTAX_VALUE_PARSER_H_

#include <cstdint>
#include <map>
#include <optional>

#include "absl/status/statusor.h"
#include "base/blobs/blob_folder.h"
#include "compiler/syntax/parse.h"
#include "compiler/syntax/tokens.h"

namespace tenon::graph {

class ValueParser {
 public:
  ValueParser(Tokens& tokens, const MetaTable& meta) : tokens_(tokens), meta_(meta) {}

  // From after "#[metadata]" to the end of the file. Its constants hide those of the meta table.
  absl::Status ParseMetadata(const BlobFolder& blobs);

  // A scalar, whose minus sign was read already. `start` is the first token of the two.
  absl::StatusOr<Expr> ParseScalar(const Token& start, bool is_negative);
  // meta[relay.Constant][N]. Each N has one node.
  absl::StatusOr<Expr> ParseConstant();
  // A string, or meta[VirtualDevice][N].
  absl::StatusOr<VirtualDevice> ParseDevice();
  // Nothing for None.
  absl::StatusOr<std::optional<Attribute>> ParseAttribute();

 private:
  absl::Status ParseEmbeddedConstant(const BlobFolder& blobs);
  // Reads meta[TABLE][N], and returns N.
  absl::StatusOr<int64_t> ParseReference(std::string_view table);
  absl::Status Missing(const Token& start, std::string_view what, size_t count) const;
  absl::StatusOr<Attribute> ParseNumber();
  // Appends an integer, or all those of a list, a tuple or a constant.
  absl::Status ParseIntegers(int depth, Ints& integers);

  Tokens& tokens_;
  const MetaTable& meta_;
  std::map<int64_t, Expr> constants_;
};

}  // namespace tenon::graph

#endif  // TENON_COMPILER_SYNTAX_VALUE_PARSER_H_
