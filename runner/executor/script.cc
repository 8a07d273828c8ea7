#include "runner/executor/script.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "base/status.h"
#include "runner/executor/generate.h"

namespace tenon::runner {
namespace {

Dimension DimensionOf(const Port& input, size_t axis) {
  return axis < input.dimensions.size() ? input.dimensions[axis] : Dimension();
}

// What the names of the inputs' axes stand for.
struct Names {
  explicit Names(const Signature& signature) {
    for (const Port& input : signature.inputs) {
      grows = grows || input.growing_axis;
      for (int64_t axis = 0; axis < std::ssize(input.dimensions); ++axis) {
        const Dimension& dimension = input.dimensions[axis];
        if (dimension.counts_positions) positions.insert(dimension.name);
        if (input.is_state && input.growing_axis != axis) batch.insert(dimension.name);
      }
    }
    grows = grows || !positions.empty();
    positions.erase("");
    batch.erase("");
  }

  std::set<std::string> positions;
  std::set<std::string> batch;
  bool grows = false;  // If not, the model is recurrent, and nothing spans its past.
};

}  // namespace

absl::StatusOr<Script> Script::Write(const Signature& signature,
                                     std::vector<std::optional<Tensor>> given,
                                     const InputSizes& sizes, int64_t prompt, uint64_t seed) {
  TENON_ASSIGN_OR_RETURN(const std::vector<Shape> shapes,
                         ShapesOfInputs(signature.inputs, given, sizes));
  const Names names(signature);
  const auto counts_positions = [&](const Port& input, size_t axis) {
    const Dimension dimension = DimensionOf(input, axis);
    return !input.is_state && input.type.shape[axis] == kOpenExtent &&
           (dimension.counts_positions || names.positions.contains(dimension.name) ||
            (!names.grows && !names.batch.contains(dimension.name)));
  };
  Script script;
  script.ports_ = signature.inputs;
  script.most_bytes_ = sizes.most_bytes;
  script.seed_ = seed;
  std::optional<int64_t> positions;
  bool is_open = false;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Port& input = signature.inputs[i];
    if (given[i]) TENON_RETURN_IF_ERROR(CheckInput(input, *given[i]));
    if (given[i] && input.growing_axis) script.past_ = shapes[i][*input.growing_axis];
    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      if (!counts_positions(input, axis)) continue;
      is_open = true;
      if (!positions && shapes[i][axis] != kOpenExtent) positions = shapes[i][axis];
    }
  }
  script.prompt_ = positions.value_or(is_open ? prompt : 1);

  for (size_t i = 0; i < shapes.size(); ++i) {
    const Port& input = signature.inputs[i];
    Shape& shape = script.ports_[i].type.shape = shapes[i];
    std::vector<Axis>& axes = script.axes_.emplace_back(shape.size(), Axis::kFixed);
    for (size_t axis = 0; axis < shape.size() && !input.is_state; ++axis) {
      const auto may_be = [&](int64_t size) {
        return shape[axis] == kOpenExtent || shape[axis] == size;
      };
      if (input.type.shape[axis] != kOpenExtent) continue;
      if (counts_positions(input, axis) && may_be(script.prompt_)) {
        axes[axis] = Axis::kPositions;
      } else if (names.batch.contains(DimensionOf(input, axis).name)) {
        if (shape[axis] == kOpenExtent) shape[axis] = 1;
      } else if (may_be(script.past_ + script.prompt_)) {
        axes[axis] = Axis::kAllPositions;
      }
    }
  }
  script.given_ = std::move(given);
  return script;
}

absl::StatusOr<std::vector<Argument>> Script::InputsOf(int64_t step) const {
  std::vector<Argument> inputs(ports_.size());
  for (size_t i = 0; i < ports_.size(); ++i) {
    const bool changes = std::ranges::count(axes_[i], Axis::kFixed) < std::ssize(axes_[i]);
    if (given_[i] && (step == 0 || (!changes && !ports_[i].is_state))) {
      inputs[i] = *given_[i];
      continue;
    }
    if (ports_[i].is_state || ports_[i].bound_value) continue;
    Port port = ports_[i];
    for (size_t axis = 0; axis < axes_[i].size(); ++axis) {
      if (axes_[i][axis] == Axis::kPositions) port.type.shape[axis] = step == 0 ? prompt_ : 1;
      if (axes_[i][axis] == Axis::kAllPositions) port.type.shape[axis] = past_ + prompt_ + step;
    }
    if (!Validate(port.type).ok() || port.type.bytes() > most_bytes_)
      return absl::ResourceExhaustedError(
          absl::StrCat("input \"", port.name, "\" cannot be ", port.type));
    Tensor& value = inputs[i].emplace<Tensor>(GenerateInput(port, seed_ + step));
    if (std::ranges::count(axes_[i], Axis::kAllPositions) == 0 || value.dtype().is_float() ||
        port.index_limit > 0)
      continue;
    for (int64_t element = 0; element < value.element_count(); ++element) value.SetInt(element, 1);
  }
  return inputs;
}

}  // namespace tenon::runner
