// The rules of form that text and protobuf share, so that each can spell all that the other can.
// A broken one is an input error, to which the reader adds the place.

#ifndef TENON_COMPILER_SYNTAX_RULES_H_
#define TENON_COMPILER_SYNTAX_RULES_H_

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/module.h"

namespace tenon::graph {

// `depth` is the number of types or patterns around one. `what` is "types" or "patterns".
absl::Status CheckNesting(int depth, std::string_view what);

// The name of a data type or of a type parameter is an identifier with no other meaning in a type.
absl::Status CheckTypeName(std::string_view name);
absl::Status CheckTypeParameters(const std::vector<std::string>& names);

// Adds data types to a module, and checks the uses of their constructors.
class DataTypes {
 public:
  explicit DataTypes(Module& module) : module_(module) {}

  absl::Status Define(const std::string& name, DataType type);

  // Null if there is no such constructor.
  const Constructor* Find(const std::string& constructor) const;
  absl::Status CheckUse(const std::string& constructor, size_t field_count) const;

 private:
  Module& module_;
  std::map<std::string, const Constructor*> constructors_;
};

absl::Status CheckFunction(const Function& function, size_t parameter_count);

// An operator that modules may use, or a built-in.
class Callee {
 public:
  static absl::StatusOr<Callee> Find(std::string_view name);

  bool HasAttribute(std::string_view name) const;
  // Errors are at `origin`.
  absl::StatusOr<Expr> Call(Exprs arguments, Attributes attributes, const Origin& origin) const;

 private:
  const Op* op_ = nullptr;  // Null for a built-in.
  Builtin builtin_ = {};
};

}  // namespace tenon::graph

#endif  // TENON_COMPILER_SYNTAX_RULES_H_
