// Every operator, by name. Each family's file holds a plain table of its records.

#ifndef TENON_COMPILER_OPS_REGISTRY_H_
#define TENON_COMPILER_OPS_REGISTRY_H_

#include <string_view>
#include <vector>

#include "compiler/graph/op.h"

namespace tenon::ops {

const std::vector<graph::Op>& All();

// Null if there is none.
const graph::Op* Find(std::string_view name);

std::vector<graph::Op> ElementwiseOps();
std::vector<graph::Op> FloatBitsOps();
std::vector<graph::Op> ReshapingOps();
std::vector<graph::Op> ExtentOps();
std::vector<graph::Op> MovementOps();
std::vector<graph::Op> IndexingOps();
std::vector<graph::Op> OrderingOps();
std::vector<graph::Op> ScanOps();
std::vector<graph::Op> ScatterOps();
std::vector<graph::Op> WriteRowsOps();
std::vector<graph::Op> SuppressionOps();
std::vector<graph::Op> TreeOps();
std::vector<graph::Op> CouplingOps();
std::vector<graph::Op> RegionOps();
std::vector<graph::Op> RandomOps();
std::vector<graph::Op> RecurrenceOps();
std::vector<graph::Op> ReductionOps();
std::vector<graph::Op> QuantizationOps();
std::vector<graph::Op> ProductOps();
std::vector<graph::Op> CoarseOps();
std::vector<graph::Op> WindowOps();
std::vector<graph::Op> WinogradOps();
std::vector<graph::Op> ChainOps();
std::vector<graph::Op> CompositeOps();

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_REGISTRY_H_
