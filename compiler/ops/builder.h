// Composes operator calls, for importers and passes.

#ifndef TENON_COMPILER_OPS_BUILDER_H_
#define TENON_COMPILER_OPS_BUILDER_H_

#include <string_view>
#include <utility>
#include <vector>

#include "compiler/graph/expr.h"

namespace tenon::ops {

// An expression, or why it could not be built. Calls nest, and the first error comes out.
using Built = absl::StatusOr<graph::Expr>;

// Makes calls that share an origin, and folds those on literals.
class Builder {
 public:
  explicit Builder(graph::Origin origin) : origin_(std::move(origin)) {}

  const graph::Origin& origin() const { return origin_; }

  Built operator()(std::string_view op, const std::vector<Built>& arguments,
                   graph::Attributes attributes = {}) const;

  // These add no call where they would change nothing, and merge with a call of their own kind.
  // Every extent of `shape` is meant as it stands, and none is open.
  Built Reshape(const Built& data, const Shape& shape) const;
  Built Transpose(const Built& data, const graph::Ints& axes) const;
  // The same for a shape that differs from the data's only in axes of extent 1, and may be open.
  Built WithUnitAxesOf(const Built& data, const Shape& shape) const;
  Built Cast(const Built& data, DType dtype) const;

 private:
  graph::Origin origin_;
};

graph::Expr Scalar(DType dtype, double value);

// The call's first operand if that has the call's type, and otherwise the call.
Built DropIfSameType(const graph::Expr& call);

// Whether two nodes are parts of one operator of the model, such as an ONNX node or a composite.
bool AreOneOperator(const graph::Node& a, const graph::Node& b);

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_BUILDER_H_
