#include "runner/vm/signature.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "runner/vm/open_type.h"

namespace tenon::runner {
namespace {

std::string ListElements(const Tensor& tensor) {
  return absl::StrCat("[", absl::StrJoin(tensor.ToDoubles(), ", "), "]");
}

}  // namespace

std::string DescribeInput(const Port& input, const Shape& shape) {
  std::vector<std::string> extents;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::string name = input.dimensions.empty() ? "" : input.dimensions[axis].name;
    extents.push_back(absl::StrCat(name, name.empty() ? "" : "=", shape[axis]));
  }
  return absl::StrCat("input \"", input.name, "\" is [", absl::StrJoin(extents, ", "), "]");
}

absl::Status CheckInput(const Port& input, const Tensor& value) {
  if (!Admits(input.type, value.type())) {
    const std::string remedy =
        value.dtype() == input.type.dtype
            ? "give a tensor of that shape, or compile the model for this one"
            : absl::StrCat("convert it to ", input.type.dtype, ", since inputs are never cast");
    return InputError("input \"", input.name, "\" must be ", input.type, ", but ", value.type(),
                      " was given; ", remedy);
  }
  for (size_t axis = 0; axis < input.dimensions.size(); ++axis) {
    const auto& [name, least, most] = input.dimensions[axis];
    if (value.shape()[axis] >= least && value.shape()[axis] <= most) continue;
    return InputError(DescribeInput(input, value.shape()), ", and the model was compiled for ",
                      name, "=", least, "..", most, "; compile it with a wider range");
  }
  if (input.bound_value.has_value() && value != *input.bound_value) {
    return InputError("input \"", input.name, "\" decides a shape and was compiled as ",
                      ListElements(*input.bound_value), ", but ", ListElements(value),
                      " was given; compile the model again with this value");
  }
  const auto is_truth_value = [](char byte) { return byte == 0 || byte == 1; };
  if (value.dtype().is_bool() && !std::ranges::all_of(value.bytes(), is_truth_value)) {
    return InputError("input \"", input.name, "\" is bool, but holds a byte other than 0 and 1");
  }
  return absl::OkStatus();
}

}  // namespace tenon::runner
