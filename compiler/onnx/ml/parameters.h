#ifndef TENON_COMPILER_ONNX_ML_PARAMETERS_H_
#define TENON_COMPILER_ONNX_ML_PARAMETERS_H_

// A trained model's parameters, which this domain keeps in attributes. As in value.h, an error
// stays in the node.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/onnx/node.h"

namespace tenon::onnx_import {

using Doubles = std::vector<double>;

// An attribute that is a tensor, of any size.
std::optional<Tensor> FindTensor(Node& node, const std::string& name);

// The numbers of an attribute that is a list or a tensor, or else of NAME_as_tensor. Empty if the
// node has neither.
Doubles NumbersOf(Node& node, const std::string& name);

// Refuses the node if this attribute holds any string.
void RefuseStrings(Node& node, const std::string& name);

// A constant that the artifact keeps as it does an initializer.
Value Weight(Node& node, const Tensor& value);
// The same, from the numbers of the attribute `name`. It fails unless they fill the shape.
Value Weight(Node& node, const std::string& name, const Doubles& numbers, const TensorType& type);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_ML_PARAMETERS_H_
