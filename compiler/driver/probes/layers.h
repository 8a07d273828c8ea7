#ifndef TENON_COMPILER_DRIVER_PROBES_LAYERS_H_
#define TENON_COMPILER_DRIVER_PROBES_LAYERS_H_

#include <vector>

#include "compiler/driver/probes/outline.h"
#include "tenon/v1/compile.pb.h"

namespace tenon::probes {

struct Layer {
  graph::Expr tensor;  // Of floats or quantised, and of a fixed shape.
  v1::Probe description;
};

// In the model's order. `probing` says where they end.
std::vector<Layer> LayersOf(const Outline& model, const v1::Probing& probing);

}  // namespace tenon::probes

#endif  // TENON_COMPILER_DRIVER_PROBES_LAYERS_H_
