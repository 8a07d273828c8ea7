#ifndef TENON_COMPILER_ONNX_SMALL_TENSORS_H_
#define TENON_COMPILER_ONNX_SMALL_TENSORS_H_

#include <optional>
#include <unordered_map>

#include "base/blobs/blob_folder.h"
#include "compiler/graph/expr.h"
#include "compiler/graph/extent_variables.h"

namespace tenon::onnx_import {

// Evaluates a model's arithmetic on shapes over the open extents, by the operators' own formulas.
class SmallTensors {
 public:
  explicit SmallTensors(const BlobFolder& blobs) : blobs_(blobs) {}

  // Whether a tensor's elements are worth following: it is static, and could hold a shape or pads.
  static bool IsSmall(const graph::Node& tensor);

  // States the value of an int64 scalar.
  void Define(const graph::Expr& scalar, const graph::Extent& value);

  // Of a small tensor. An element that the data decides is a variable, which is the same one
  // wherever that element has only been moved.
  const loop::Exprs& ElementsOf(const graph::Expr& tensor);

  // Nothing if the data decides the element, or if it is a float.
  std::optional<graph::Extent> ExtentOf(const loop::Expr& element) const;

 private:
  std::optional<loop::Exprs> Compute(const graph::Expr& tensor);
  loop::Expr Reduced(const loop::Expr& element);

  const BlobFolder& blobs_;
  graph::ExtentVariables variables_;
  std::unordered_map<graph::Expr, loop::Exprs> elements_;
};

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_SMALL_TENSORS_H_
