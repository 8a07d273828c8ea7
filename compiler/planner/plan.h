// Device planning: gives every value of a program a device, from the few that it states.
//
// A domain is a device or, for a function, a domain for each parameter and one for its result. The
// devices within domains are leaves. The steps are:
//
//   1. Pin          Annotates the operators that --pin names (name_pins.h).
//   2. Normalise    Restates some annotations (normalize.h).
//   3. Settle       With --place auto, adds the copies that end conflicts (settle.h).
//   4. Unify        The program ties leaves together and pins some to devices (constraints.h), and
//                   each set of tied leaves must agree with its pins (solution.h).
//   5. Default      What is still open takes the device around it (placement.h).
//   6. Write back   Functions state their devices, and copies become explicit (write_back.h).
//
// With cuda:0 as the default device, in
//
//   def @main(%a, %b) { negative(on_device(add(%a, %b), virtual_device="cpu:0")) }
//
// `add` ties %a, %b and its result, which on_device pins to cpu:0. Nothing ties on_device's own
// result to them, so `negative` takes the default, and a copy goes between the two.

#ifndef TENON_COMPILER_PLANNER_PLAN_H_
#define TENON_COMPILER_PLANNER_PLAN_H_

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/module.h"
#include "compiler/planner/name_pins.h"
#include "compiler/planner/placement.h"
#include "compiler/target/config.h"

namespace tenon::planner {

struct PlanOptions {
  bool automatic = false;  // Whether to settle conflicts with copies.
  std::vector<NamePin> pins;
};

// All but the last step, on a typed module. A conflict is an input error with both of its reasons.
absl::StatusOr<Placement> Place(const graph::Module& module, const CompilationConfig& config,
                                const PlanOptions& options = {});

// All the steps. Planning the result again changes nothing.
absl::StatusOr<graph::Module> PlanDevices(const graph::Module& module,
                                          const CompilationConfig& config,
                                          const PlanOptions& options = {});

}  // namespace tenon::planner

#endif  // TENON_COMPILER_PLANNER_PLAN_H_
