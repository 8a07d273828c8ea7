// Computes a small tensor expression at compile time, with the arithmetic of generated code.

#ifndef TENON_COMPILER_TENSOR_EVALUATE_H_
#define TENON_COMPILER_TENSOR_EVALUATE_H_

#include <string>

#include "absl/status/statusor.h"
#include "base/tensor.h"
#include "compiler/tensor/tensor.h"

namespace tenon::te {

// One element of `value`, as a constant.
Expr ElementOf(const tenon::Tensor& value, int64_t index);
void SetElement(tenon::Tensor& value, int64_t index, const Expr& constant);

// The value of `output`, given one value for each of the `placeholders` that it reads. An index
// that fails its check is an error. Each formula has one tensor, and no reduction a condition.
absl::StatusOr<tenon::Tensor> Evaluate(const Tensor& output, const Tensors& placeholders,
                                       const std::vector<const tenon::Tensor*>& values);

// The same for elements that may be expressions, in row-major order. It is an error too if one of
// those decides which element is read.
absl::StatusOr<Exprs> EvaluateSymbolically(const Tensor& output, const Tensors& placeholders,
                                           const std::vector<Exprs>& elements);

}  // namespace tenon::te

#endif  // TENON_COMPILER_TENSOR_EVALUATE_H_
