#ifndef TENON_COMPILER_ONNX_EVALUATE_H_
#define TENON_COMPILER_ONNX_EVALUATE_H_

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/blobs/blob_folder.h"
#include "compiler/ops/builder.h"

namespace tenon::onnx_import {

// Computes the tensors that decide a shape or a setting at compile time, from small weights and
// small inputs.
class ShapeEvaluator {
 public:
  explicit ShapeEvaluator(const BlobFolder& blobs) : blobs_(blobs) {}

  // One of the model's inputs, with its value if the job gives that.
  void AddInput(const graph::Expr& input, std::optional<Tensor> value) {
    inputs_.emplace(input, std::move(value));
  }

  absl::StatusOr<Tensor> Evaluate(const graph::Expr& expr);

  // Where the weights are.
  const BlobFolder& blobs() const { return blobs_; }

  // By name, the inputs whose values it has used.
  const std::map<std::string, Tensor>& bound_values() const { return bound_; }

 private:
  ops::Built Fold(const graph::Expr& original, graph::Exprs operands);

  const BlobFolder& blobs_;
  std::unordered_map<graph::Expr, std::optional<Tensor>> inputs_;
  std::map<std::string, Tensor> bound_;
  std::map<std::string, Tensor> used_;  // By the current evaluation, which may yet fail.
};

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_EVALUATE_H_
