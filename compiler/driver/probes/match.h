#ifndef TENON_COMPILER_DRIVER_PROBES_MATCH_H_
#define TENON_COMPILER_DRIVER_PROBES_MATCH_H_

#include <unordered_map>

#include "compiler/driver/probes/outline.h"

namespace tenon::probes {

// For each tensor of `model` that it can: the tensor of `other` that should have the same numbers.
// That has the same shape, and is of floats or quantised.
std::unordered_map<graph::Expr, graph::Expr> MatchTensors(const Outline& model,
                                                          const Outline& other);

}  // namespace tenon::probes

#endif  // TENON_COMPILER_DRIVER_PROBES_MATCH_H_
