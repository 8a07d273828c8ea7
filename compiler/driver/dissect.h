#ifndef TENON_COMPILER_DRIVER_DISSECT_H_
#define TENON_COMPILER_DRIVER_DISSECT_H_

#include "absl/status/statusor.h"
#include "compiler/graph/imported.h"

namespace tenon {

namespace v1 {
class Dissection;
}  // namespace v1

// The parts of a typed model side by side, each with inputs of its own; or else what computes those
// inputs. A part keeps the weights and the arithmetic on them, so the passes treat it as they do
// within the model.
absl::StatusOr<graph::Imported> Dissect(graph::Imported model, const v1::Dissection& dissection);

}  // namespace tenon

#endif  // TENON_COMPILER_DRIVER_DISSECT_H_
