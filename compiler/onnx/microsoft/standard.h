// Standard operators as steps of another. A step gives the very graph that a node of its own would,
// so passes that recognise a quantised layer or an attention find it here too.

#ifndef TENON_COMPILER_ONNX_MICROSOFT_STANDARD_H_
#define TENON_COMPILER_ONNX_MICROSOFT_STANDARD_H_

#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/onnx/node.h"

namespace tenon::onnx_import::microsoft {

using StepInputs = std::vector<std::optional<Value>>;
using StepAttributes = std::map<std::string, Node::Attribute, std::less<>>;

std::optional<Value> OptionalInput(Node& node, size_t index);

// Those of the named attributes that the node has, which then count as read.
StepAttributes Forward(Node& node, std::initializer_list<std::string_view> names);
// Those of a convolution or a pool.
StepAttributes WindowAttributes(Node& node);

// The first `count` outputs of a converter. Its errors become the node's. There are always so many,
// though after an error they mean nothing.
Values Step(Node& node, const std::function<Built(Node&)>& convert, const StepInputs& inputs,
            StepAttributes attributes, int64_t count);

// Likewise for a standard operator, which must have a converter and be given its required inputs.
Values StandardOutputs(Node& node, std::string_view op_type, const StepInputs& inputs,
                       StepAttributes attributes, int64_t count);

// Its first output.
Value Standard(Node& node, std::string_view op_type, const StepInputs& inputs,
               StepAttributes attributes = {});

}  // namespace tenon::onnx_import::microsoft

#endif  // TENON_COMPILER_ONNX_MICROSOFT_STANDARD_H_
