#include "compiler/graph/op.h"

#include <utility>

#include "base/status.h"

namespace tenon::graph {
namespace {

TensorType WithOpenExtentsAs(const SymbolicType& type, int64_t open) {
  TensorType result{type.dtype, {}};
  result.shape.reserve(type.shape.size());
  for (const te::Expr& extent : type.shape) {
    result.shape.push_back(loop::AsInt(extent).value_or(open));
  }
  return result;
}

}  // namespace

TensorType SymbolicType::ToTensorType() const { return WithOpenExtentsAs(*this, kOpenExtent); }

absl::Status SymbolicType::Validate() const { return tenon::Validate(WithOpenExtentsAs(*this, 1)); }

std::string TypeQuery::Shown(const te::Expr& extent) {
  return loop::AsInt(extent) ? absl::StrCat(extent->integer) : "?";
}

absl::Status TypeQuery::Demand(Requirement requirement) const {
  if (loop::AsInt(requirement.condition)) return InputError(requirement.message);
  requirements.push_back(std::move(requirement));
  return absl::OkStatus();
}

}  // namespace tenon::graph
