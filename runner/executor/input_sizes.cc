#include "runner/executor/input_sizes.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "runner/vm/open_type.h"

namespace tenon::runner {
namespace {

// For each name, the sizes of the axes that have it.
using SizesByName = std::map<std::string, std::set<int64_t>>;

std::string NameOfAxis(const Port& input, size_t axis) {
  return axis < input.dimensions.size() ? input.dimensions[axis].name : "";
}

SizesByName SizesIn(std::span<const Port> inputs, const std::vector<Shape>& shapes) {
  SizesByName sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      const std::string name = NameOfAxis(inputs[i], axis);
      if (!name.empty() && shapes[i][axis] != kOpenExtent) sizes[name].insert(shapes[i][axis]);
    }
  }
  return sizes;
}

absl::Status CheckNames(std::span<const Port> inputs, const InputSizes& sizes) {
  std::set<std::string> names;
  for (const Port& input : inputs) {
    for (const Dimension& dimension : input.dimensions) names.insert(dimension.name);
  }
  names.erase("");
  for (const auto& [name, size] : sizes.dimensions) {
    if (size < 0) return InputError("the dimension ", name, " cannot be negative");
    if (sizes.is_shared || names.contains(name)) continue;
    return InputError("the model has no open dimension \"", name, "\"; it has ",
                      names.empty() ? "none with a name" : absl::StrJoin(names, ", "));
  }
  for (const auto& [name, shape] : sizes.shapes) {
    if (!sizes.is_shared && std::ranges::find(inputs, name, &Port::name) == inputs.end())
      return InputError("a shape is stated for \"", name, "\", and the model has no such input");
  }
  return absl::OkStatus();
}

// What is said of this input alone.
absl::StatusOr<Shape> OwnShape(const Port& input, const std::optional<Tensor>& given,
                               const InputSizes& sizes) {
  const auto stated = sizes.shapes.find(input.name);
  if (stated == sizes.shapes.end()) return given ? given->shape() : input.type.shape;
  const TensorType type{input.type.dtype, stated->second};
  TENON_RETURN_IF_ERROR(Annotate(Validate(type), absl::StrCat("input \"", input.name, "\"")));
  const TensorType& wanted = given ? given->type() : input.type;
  if (Admits({type.dtype, wanted.shape}, type)) return type.shape;
  return InputError("the shape of input \"", input.name, "\" is stated as [",
                    absl::StrJoin(type.shape, ", "), "], and ",
                    given ? "its tensor is " : "the model takes ", wanted);
}

}  // namespace

absl::StatusOr<std::vector<Shape>> ShapesOfInputs(std::span<const Port> inputs,
                                                  std::span<const std::optional<Tensor>> given,
                                                  const InputSizes& sizes) {
  TENON_RETURN_IF_ERROR(CheckNames(inputs, sizes));
  std::vector<Shape> shapes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    TENON_ASSIGN_OR_RETURN(shapes[i], OwnShape(inputs[i], given[i], sizes));
  }

  std::map<std::string, int64_t> dimensions = sizes.dimensions;
  for (const auto& [name, seen] : SizesIn(inputs, shapes)) {
    if (seen.size() == 1) dimensions.emplace(name, *seen.begin());
  }
  double bytes = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      const auto size = dimensions.find(NameOfAxis(inputs[i], axis));
      if (shapes[i][axis] == kOpenExtent && size != dimensions.end())
        shapes[i][axis] = size->second;
    }
    const TensorType type{inputs[i].type.dtype, shapes[i]};
    if (given[i] || IsOpen(type) || !IsOpen(inputs[i].type)) continue;
    TENON_RETURN_IF_ERROR(Annotate(Validate(type), absl::StrCat("input \"", inputs[i].name, "\"")));
    bytes += static_cast<double>(type.bytes());
  }

  const SizesByName found = SizesIn(inputs, shapes);
  for (const auto& [name, size] : sizes.dimensions) {
    if (!found.contains(name) || found.at(name).contains(size)) continue;
    return InputError("the dimension ", name, " is stated as ", size, ", but the inputs make it ",
                      absl::StrJoin(found.at(name), " and "));
  }
  if (bytes <= static_cast<double>(sizes.most_bytes)) return shapes;
  return absl::ResourceExhaustedError(
      absl::StrFormat("the inputs need %.1f GB at these sizes, and the runner has %.1f GB",
                      bytes / 1e9, static_cast<double>(sizes.most_bytes) / 1e9));
}

absl::Status CannotGenerate(const Port& input, const Shape& shape) {
  std::vector<std::string> extents;
  std::vector<std::string> flags;
  bool has_names = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::string name = NameOfAxis(input, axis);
    const bool is_open = shape[axis] == kOpenExtent;
    extents.push_back(is_open ? (name.empty() ? "?" : name) : absl::StrCat(shape[axis]));
    if (!is_open) continue;
    has_names = has_names && !name.empty();
    const std::string flag = absl::StrCat("--dim ", name, "=N");
    if (std::ranges::count(flags, flag) == 0) flags.push_back(flag);
  }
  return InputError("cannot generate input \"", input.name, "\", since ", input.type.dtype, "[",
                    absl::StrJoin(extents, ", "), "] has an open extent; pass ",
                    has_names ? absl::StrJoin(flags, " ") + ", " : "", "--shape ", input.name,
                    "=SHAPE or --input ", input.name, "=FILE");
}

}  // namespace tenon::runner
