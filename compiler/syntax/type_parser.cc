#include "compiler/syntax/type_parser.h"

#include "base/text/spelling.h"
#include "compiler/syntax/rules.h"

namespace tenon::graph {

absl::StatusOr<std::vector<std::string>> TypeParser::OpenParameters() {
  const Token start = tokens_.current();
  std::vector<std::string> names;
  if (!tokens_.Accept("[")) return names;
  TENON_RETURN_IF_ERROR(tokens_.ReadList("]", [&]() -> absl::Status {
    TENON_ASSIGN_OR_RETURN(const Token name, tokens_.Expect(Token::Kind::kWord, "a name"));
    names.emplace_back(name.text);
    return absl::OkStatus();
  }));
  TENON_RETURN_IF_ERROR(tokens_.Blame(start, CheckTypeParameters(names)));
  parameters_.insert(names.begin(), names.end());
  return names;
}

void TypeParser::CloseParameters(const std::vector<std::string>& names) {
  for (const std::string& name : names) parameters_.erase(parameters_.find(name));
}

absl::StatusOr<std::pair<std::string, DataType>> TypeParser::ParseDataType() {
  TENON_ASSIGN_OR_RETURN(const Token name, tokens_.Expect(Token::Kind::kWord, "the type's name"));
  DataType type{.origin = tokens_.OriginOf(name)};
  TENON_ASSIGN_OR_RETURN(type.parameters, OpenParameters());
  if (tokens_.Accept("{")) {
    TENON_RETURN_IF_ERROR(tokens_.ReadList("}", [&]() -> absl::Status {
      TENON_ASSIGN_OR_RETURN(const Token word, tokens_.Expect(Token::Kind::kWord, "a constructor"));
      Constructor& constructor = type.constructors.emplace_back(std::string(word.text));
      return tokens_.Accept("(") ? ParseParts(")", 0, constructor.fields) : absl::OkStatus();
    }));
  }
  CloseParameters(type.parameters);
  return std::pair(std::string(name.text), std::move(type));
}

absl::Status TypeParser::CheckNames(const Module& module) const {
  for (const Token& use : data_type_uses_) {
    if (use.text == kStorage || module.types.contains(std::string(use.text))) continue;
    std::vector<std::string_view> known = {"Tensor", kStorage, "bool", "int32", "float32"};
    for (const auto& [name, type] : module.types) known.push_back(name);
    return tokens_.Error(use, "there is no type \"", use.text, "\"", DidYouMean(use.text, known));
  }
  return absl::OkStatus();
}

absl::StatusOr<Type> TypeParser::Parse(int depth) {
  const Token start = tokens_.current();
  TENON_RETURN_IF_ERROR(tokens_.Blame(start, CheckNesting(depth, "types")));
  if (tokens_.Accept("_")) return Type();
  if (tokens_.Accept("Tensor")) return ParseTensor(start);
  if (tokens_.Accept("fn")) return ParseFunction(depth);
  if (tokens_.Accept("ref")) {
    Type type{.kind = Type::Kind::kReference};
    TENON_RETURN_IF_ERROR(tokens_.Expect("("));
    TENON_ASSIGN_OR_RETURN(type.parts.emplace_back(), Parse(depth + 1));
    TENON_RETURN_IF_ERROR(tokens_.Expect(")"));
    return type;
  }
  if (tokens_.Accept("(")) {
    std::vector<Type> fields;
    TENON_ASSIGN_OR_RETURN(const bool is_group, tokens_.ReadGroup(")", [&]() -> absl::Status {
      TENON_ASSIGN_OR_RETURN(fields.emplace_back(), Parse(depth + 1));
      return absl::OkStatus();
    }));
    return is_group ? std::move(fields[0]) : Type::TupleOf(std::move(fields));
  }
  TENON_ASSIGN_OR_RETURN(const Token name, tokens_.Expect(Token::Kind::kWord, "a type"));
  return ParseNamed(name, depth);
}

absl::Status TypeParser::ParseParts(std::string_view close, int depth, std::vector<Type>& parts) {
  return tokens_.ReadList(close, [&]() -> absl::Status {
    TENON_ASSIGN_OR_RETURN(parts.emplace_back(), Parse(depth));
    return absl::OkStatus();
  });
}

absl::StatusOr<Type> TypeParser::ParseTensor(const Token& start) {
  TensorType tensor;
  TENON_RETURN_IF_ERROR(tokens_.Expect("["));
  TENON_RETURN_IF_ERROR(tokens_.Expect("("));
  TENON_RETURN_IF_ERROR(tokens_.ReadList(")", [&]() -> absl::Status {
    int64_t& extent = tensor.shape.emplace_back(kOpenExtent);
    if (tokens_.Accept("?")) return absl::OkStatus();
    TENON_ASSIGN_OR_RETURN(extent, tokens_.ExpectCount("an extent or \"?\""));
    return absl::OkStatus();
  }));
  TENON_RETURN_IF_ERROR(tokens_.Expect(","));
  TENON_ASSIGN_OR_RETURN(const Token name, tokens_.Expect(Token::Kind::kWord, "an element type"));
  const absl::StatusOr<DType> dtype = ParseDType(name.text);
  TENON_RETURN_IF_ERROR(tokens_.Blame(name, dtype.status()));
  tensor.dtype = *dtype;
  TENON_RETURN_IF_ERROR(tokens_.Expect("]"));
  TENON_RETURN_IF_ERROR(tokens_.Blame(start, ValidateOpen(tensor)));
  return Type::Of(std::move(tensor));
}

absl::StatusOr<Type> TypeParser::ParseFunction(int depth) {
  Type type{.kind = Type::Kind::kFunction};
  TENON_ASSIGN_OR_RETURN(type.parameters, OpenParameters());
  TENON_RETURN_IF_ERROR(tokens_.Expect("("));
  TENON_RETURN_IF_ERROR(ParseParts(")", depth + 1, type.parts));
  TENON_RETURN_IF_ERROR(tokens_.Expect("->"));
  TENON_ASSIGN_OR_RETURN(type.parts.emplace_back(), Parse(depth + 1));
  CloseParameters(type.parameters);
  return type;
}

absl::StatusOr<Type> TypeParser::ParseNamed(const Token& name, int depth) {
  if (const absl::StatusOr<DType> dtype = ParseDType(name.text); dtype.ok()) {
    return Type::Of({*dtype, {}});
  }
  Type type{.kind = Type::Kind::kParameter, .name = std::string(name.text)};
  if (parameters_.contains(name.text) && !tokens_.At("[")) return type;
  type.kind = Type::Kind::kData;
  data_type_uses_.push_back(name);
  if (tokens_.Accept("[")) TENON_RETURN_IF_ERROR(ParseParts("]", depth + 1, type.parts));
  return type;
}

}  // namespace tenon::graph
