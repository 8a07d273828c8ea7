// Branches and loops. Those that constants decide are resolved here, and the rest run in the VM.

#ifndef TENON_COMPILER_ONNX_FLOW_H_
#define TENON_COMPILER_ONNX_FLOW_H_

#include <optional>

#include "absl/functional/function_ref.h"
#include "compiler/onnx/value.h"

namespace tenon::onnx_import {

// The value of a literal with one element.
std::optional<int64_t> KnownInt(const Value& value);

// Extents in which the two sides differ are open in the result.
Values Choose(const Value& condition, const Values& if_true, const Values& if_false);

// Applies `step` to a state while its first value, a scalar bool, is true. `step` may be called
// more than once.
Values While(const Values& state, absl::FunctionRef<Values(const Values&)> step);

// One turn of a loop.
struct Turn {
  Value goes_on;
  Values state;
  Values outputs;
};

// Takes up to `count` turns, from `first`, whose outputs are ignored. The result has each output of
// all the turns, stacked along a new first axis.
Turn Loop(const Value& count, Turn first,
          absl::FunctionRef<Turn(const Value& index, const Values& state)> body);

// The slice of a loop's input for one turn.
Value RowAt(const Value& rows, const Value& index);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_FLOW_H_
