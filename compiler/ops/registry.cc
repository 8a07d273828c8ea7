#include "compiler/ops/registry.h"

#include <algorithm>
#include <iterator>

#include "absl/base/no_destructor.h"

namespace tenon::ops {

const std::vector<graph::Op>& All() {
  static const absl::NoDestructor<std::vector<graph::Op>> kAll([] {
    std::vector<graph::Op> all;
    for (const auto family :
         {ElementwiseOps, FloatBitsOps, ReshapingOps,    ExtentOps,   MovementOps,
          IndexingOps,    OrderingOps,  ScanOps,         ScatterOps,  WriteRowsOps,
          SuppressionOps, TreeOps,      CouplingOps,     RegionOps,   RandomOps,
          RecurrenceOps,  ReductionOps, QuantizationOps, ProductOps,  CoarseOps,
          WindowOps,      WinogradOps,  ChainOps,        CompositeOps}) {
      std::ranges::move(family(), std::back_inserter(all));
    }
    return all;
  }());
  return *kAll;
}

const graph::Op* Find(std::string_view name) {
  const auto found = std::ranges::find(All(), name, &graph::Op::name);
  return found == All().end() ? nullptr : &*found;
}

}  // namespace tenon::ops
