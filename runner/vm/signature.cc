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

// That of the first axis with this name whose size is known, or else kOpenExtent.
int64_t SizeNamed(const std::string& name, std::span<const Port> inputs,
                  std::span<const Shape> shapes) {
  for (size_t i = 0; i < inputs.size() && !name.empty(); ++i) {
    for (size_t axis = 0; axis < std::min(inputs[i].dimensions.size(), shapes[i].size()); ++axis) {
      if (inputs[i].dimensions[axis].name == name && shapes[i][axis] != kOpenExtent)
        return shapes[i][axis];
    }
  }
  return kOpenExtent;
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

absl::Status CheckInputType(const Port& input, const TensorType& type) {
  if (!Admits(input.type, type)) {
    const std::string remedy =
        type.dtype == input.type.dtype
            ? "give a tensor of that shape, or compile the model for this one"
            : absl::StrCat("convert it to ", input.type.dtype, ", since inputs are never cast");
    return InputError("input \"", input.name, "\" must be ", input.type, ", but ", type,
                      " was given; ", remedy);
  }
  for (size_t axis = 0; axis < input.dimensions.size(); ++axis) {
    const Dimension& dimension = input.dimensions[axis];
    if (type.shape[axis] >= dimension.least && type.shape[axis] <= dimension.most) continue;
    return InputError(DescribeInput(input, type.shape), ", and the model was compiled for ",
                      dimension.name, "=", dimension.least, "..", dimension.most,
                      "; compile it with a wider range");
  }
  return absl::OkStatus();
}

absl::Status CheckInput(const Port& input, const Tensor& value) {
  TENON_RETURN_IF_ERROR(CheckInputType(input, value.type()));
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

absl::Status MissingInputs(std::span<const Port* const> inputs) {
  const auto format = [](std::string* text, const Port* input) {
    absl::StrAppend(text, "\"", input->name, "\" (", input->type, ")");
  };
  return InputError("no value was given for input ", absl::StrJoin(inputs, " or ", format));
}

absl::StatusOr<TensorType> TypeOfEmptyState(const Port& state, std::span<const Port> inputs,
                                            std::span<const Shape> shapes) {
  TensorType type = state.type;
  if (state.growing_axis) type.shape[*state.growing_axis] = 0;
  for (size_t axis = 0; axis < state.dimensions.size(); ++axis) {
    if (type.shape[axis] == kOpenExtent)
      type.shape[axis] = SizeNamed(state.dimensions[axis].name, inputs, shapes);
  }
  // One that changes in some other way than by growing, as a sliding window does, starts empty too.
  if (!state.growing_axis && std::ranges::count(type.shape, kOpenExtent) == 1)
    std::ranges::replace(type.shape, kOpenExtent, 0);
  if (IsOpen(type)) {
    return InputError("the state \"", state.name,
                      "\" cannot start empty, since no input tells the "
                      "open extents of ",
                      type, "; give it in the first call, or compile for its sizes");
  }
  TENON_RETURN_IF_ERROR(Validate(type));
  return type;
}

}  // namespace tenon::runner
