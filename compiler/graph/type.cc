#include "compiler/graph/type.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace tenon::graph {
namespace {

std::string TensorText(const TensorType& tensor) {
  if (tensor.shape.empty()) return tensor.dtype.name();
  const auto extent = [](std::string* text, int64_t value) {
    absl::StrAppend(text, value == kOpenExtent ? "?" : absl::StrCat(value));
  };
  return absl::StrCat("Tensor[(", absl::StrJoin(tensor.shape, ", ", extent), "), ", tensor.dtype,
                      "]");
}

}  // namespace

Type Type::Of(TensorType tensor) {
  return WithNewSymbols({.kind = Kind::kTensor, .tensor = std::move(tensor)});
}

Type Type::Of(DType dtype, Extents extents) {
  Type type{.kind = Kind::kTensor, .tensor = {dtype, ToShape(extents)}};
  if (IsOpen(type.tensor)) type.formulas = std::move(extents);
  return type;
}

Type Type::TupleOf(std::vector<Type> fields) {
  return {.kind = Kind::kTuple, .parts = std::move(fields)};
}

std::string Type::ToString() const {
  switch (kind) {
    case Kind::kTensor:
      return TensorText(tensor);
    case Kind::kTuple:
      return absl::StrCat("(", absl::StrJoin(parts, ", "), parts.size() == 1 ? ",)" : ")");
    case Kind::kFunction:
      return absl::StrCat(
          "fn ", parameters.empty() ? "" : absl::StrCat("[", absl::StrJoin(parameters, ", "), "]"),
          "(", absl::StrJoin(std::span(parts).first(parts.size() - 1), ", "), ") -> ",
          parts.back());
    case Kind::kReference:
      return absl::StrCat("ref(", parts[0], ")");
    case Kind::kData:
      return absl::StrCat(name, "[", absl::StrJoin(parts, ", "), "]");
    case Kind::kParameter:
      return name;
    case Kind::kUnknown:
      break;
  }
  return "_";
}

Type WithNewSymbols(Type type) {
  if (IsOpen(type.tensor)) type.formulas = ToExtents(type.tensor.shape);
  for (Type& part : type.parts) part = WithNewSymbols(std::move(part));
  return type;
}

bool HasOpenExtent(const Type& type) {
  return IsOpen(type.tensor) || std::ranges::any_of(type.parts, HasOpenExtent);
}

}  // namespace tenon::graph
