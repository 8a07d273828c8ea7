// Shorthand for the graphs and tensors of the compiler's tests. A mistake in a test is fatal here.

#ifndef TENON_COMPILER_TESTING_GRAPHS_H_
#define TENON_COMPILER_TESTING_GRAPHS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "compiler/graph/expr.h"

namespace tenon::test {

using graph::Ints;

graph::Expr Input(std::string name, Shape shape, DType dtype = kFloat32);
// A weight whose blob does not exist, for a graph that is never run.
graph::Expr AbsentWeight(Shape shape);
graph::Expr Float(double value);

// A call exactly as written: nothing is folded or merged.
graph::Expr Op(std::string_view name, graph::Exprs arguments, graph::Attributes attributes = {},
               std::string origin = "");

// The function of the variables that `body` uses, in order of first use.
graph::Expr FunctionOf(const graph::Expr& body);

// The operators of each kernel of a fused function, in the order in which they run.
std::vector<std::string> KernelsOf(const graph::Expr& fused);

Tensor Floats(Shape shape, const std::vector<double>& values);
// Floats from -1 to 1, or integers from -4 to 4.
Tensor RandomTensor(const TensorType& type, uint32_t seed);

}  // namespace tenon::test

#endif  // TENON_COMPILER_TESTING_GRAPHS_H_
