#include "compiler/onnx/sweep.h"

#include <algorithm>

#include "base/status.h"
#include "compiler/ops/window.h"

namespace tenon::onnx_import {

Extent Sweep::Count(bool rounds_up) const {
  const Extent count =
      (extent + before + after - reach() + (rounds_up ? stride - 1 : 0)) / stride + 1;
  return rounds_up ? count - 1 + IsLess((count - 1) * stride, extent + before) : count;
}

Ints WindowOf(const Value& weight) {
  Ints sizes;
  for (int64_t axis = 2; axis < weight.rank(); ++axis) sizes.push_back(weight.FixedExtent(axis));
  return sizes;
}

std::string AutoPad(Node& node) {
  return node.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""});
}

absl::StatusOr<Sweeps> StatedSweeps(Node& node, const Extents& extents, const Ints& sizes) {
  const size_t count = sizes.size();
  if (count == 0 || extents.size() != count)
    return InputError("its window does not fit an input of type ", node.input(0)->type.tensor);
  const Ints strides = node.List("strides", Ints(count, 1));
  const Ints dilations = node.List("dilations", Ints(count, 1));
  const Ints pads = node.List("pads", Ints(2 * count, 0));
  const auto is_valid = [](const Ints& values, size_t length, int64_t least) {
    return values.size() == length && std::ranges::all_of(values, [&](int64_t value) {
             return value >= least && value <= ops::kMaxWindowSetting;
           });
  };
  if (!is_valid(sizes, count, 1) || !is_valid(strides, count, 1) ||
      !is_valid(dilations, count, 1) || !is_valid(pads, 2 * count, 0)) {
    return InputError("its window's sizes, strides, dilations or pads are not valid");
  }
  Sweeps sweeps(count);
  for (size_t i = 0; i < count; ++i)
    sweeps[i] = {extents[i], sizes[i], strides[i], dilations[i], pads[i], pads[count + i]};
  return sweeps;
}

absl::StatusOr<Sweeps> SweepsOver(Node& node, const Value& x, const Ints& sizes) {
  TENON_ASSIGN_OR_RETURN(Sweeps sweeps, StatedSweeps(node, SpatialShape(x), sizes));
  const std::string mode = AutoPad(node);
  for (Sweep& sweep : sweeps) {
    if (mode == "VALID") sweep.before = sweep.after = 0;
    if (mode.starts_with("SAME")) {
      const Extent last_start = (CeilDivide(sweep.extent, sweep.stride) - 1) * sweep.stride;
      const Extent total = Max(last_start + sweep.reach() - sweep.extent, 0);
      sweep.before = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
      sweep.after = total - sweep.before;
    }
    if (IsLess(sweep.extent + sweep.before + sweep.after, sweep.reach()) == 1)
      return InputError("its window is larger than its padded input");
  }
  return sweeps;
}

}  // namespace tenon::onnx_import
