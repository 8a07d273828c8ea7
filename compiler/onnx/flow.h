// Branches and loops. Those that constants decide are resolved here, and the rest run in the VM.
// They pass tensors and sequences. No symbol that is made inside one is seen outside it.

#ifndef TENON_COMPILER_ONNX_FLOW_H_
#define TENON_COMPILER_ONNX_FLOW_H_

#include <optional>

#include "absl/functional/function_ref.h"
#include "compiler/onnx/value.h"

namespace tenon::onnx_import {

// The value of a literal with one element.
std::optional<int64_t> KnownInt(const Value& value);

// Each of these two gives its error, and leaves none in the composer.

// Extents in which the two sides differ are open in the result. Both were begun at `time`, as
// OpenExtents counts it.
absl::StatusOr<Values> Choose(const Value& condition, Values if_true, Values if_false,
                              int64_t time);

// One turn of a loop.
struct Turn {
  Value goes_on;
  Values state;
  Values outputs;
};

// It is called several times, and not once for each turn.
using LoopBody = absl::FunctionRef<Turn(const Value& index, const Values& state)>;

// Takes up to `count` turns, from `first`, whose outputs are ignored. Gives the last state, and
// then each output of all the turns, stacked along a new first axis.
absl::StatusOr<Values> Loop(const Value& count, const Turn& first, LoopBody body);

// The slice of a loop's input for one turn.
Value RowAt(const Value& rows, const Value& index);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_FLOW_H_
