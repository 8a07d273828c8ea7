#ifndef TENON_COMPILER_GRAPH_EXTENT_VARIABLES_H_
#define TENON_COMPILER_GRAPH_EXTENT_VARIABLES_H_

#include <map>
#include <optional>
#include <unordered_map>

#include "compiler/graph/extent.h"
#include "compiler/loop/expr.h"

namespace tenon::graph {

// Stands between extents and the loop IR, in which operators' rules and formulas are written. Equal
// extents get one variable.
class ExtentVariables {
 public:
  // A constant, or the extent's variable. The variables are named n0, n1 and so on.
  loop::Expr ExprOf(const Extent& extent);
  loop::Exprs ExprsOf(const Extents& extents);

  // Whether ExprOf would make no new variable.
  bool Knows(const Extent& extent) const {
    return !extent.is_open() || variables_.contains(extent);
  }

  // Nothing for what is no arithmetic on these variables.
  std::optional<Extent> ExtentOf(const loop::Expr& expr) const;

 private:
  std::map<Extent, loop::Expr, Extent::Before> variables_;
  std::unordered_map<const loop::ExprNode*, Extent> extents_;
};

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_EXTENT_VARIABLES_H_
