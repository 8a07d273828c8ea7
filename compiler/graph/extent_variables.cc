#include "compiler/graph/extent_variables.h"

#include "absl/strings/str_cat.h"

namespace tenon::graph {

loop::Expr ExtentVariables::ExprOf(const Extent& extent) {
  if (const std::optional<int64_t> constant = extent.constant()) return *constant;
  const auto [entry, is_new] = variables_.try_emplace(extent);
  if (is_new) {
    entry->second = loop::ExtentVariable(absl::StrCat("n", extents_.size()), extent.typical());
    extents_[entry->second.get()] = extent;
  }
  return entry->second;
}

loop::Exprs ExtentVariables::ExprsOf(const Extents& extents) {
  loop::Exprs exprs;
  exprs.reserve(extents.size());
  for (const Extent& extent : extents) exprs.push_back(ExprOf(extent));
  return exprs;
}

std::optional<Extent> ExtentVariables::ExtentOf(const loop::Expr& expr) const {
  return Extent::Of(expr, [&](const loop::Expr& leaf) {
    const auto found = extents_.find(leaf.get());
    return found == extents_.end() ? std::nullopt : std::optional(found->second);
  });
}

}  // namespace tenon::graph
