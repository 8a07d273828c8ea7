#ifndef TENON_COMPILER_PLANNER_WRITE_BACK_H_
#define TENON_COMPILER_PLANNER_WRITE_BACK_H_

#include "absl/status/statusor.h"
#include "compiler/planner/placement.h"

namespace tenon::planner {

// The module, with each value's device readable from the text around it:
//
//   - Every function states the devices of its parameters and its result.
//   - A device_copy stands wherever an annotation's body and context differ.
//   - on_device(..., constrain_result=True) wraps each let's value, each copy's operand, and
//     whatever else is not on its user's device; but never a variable, a global or a function.
//   - Loop functions have their scopes.
absl::StatusOr<graph::Module> WriteBack(const Placement& placement);

}  // namespace tenon::planner

#endif  // TENON_COMPILER_PLANNER_WRITE_BACK_H_
