#include "runner/executor/binding.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text/spelling.h"
#include "runner/executor/generate.h"

namespace tenon::runner {
namespace {

std::string ListPorts(std::span<const Port> ports, std::string_view noun) {
  if (ports.empty()) return absl::StrCat("it has no ", noun, "s");
  const auto format = [](std::string* out, const Port& port) {
    absl::StrAppend(out, "\"", port.name, "\" (", port.type, ")");
  };
  return absl::StrCat("its ", noun, ports.size() == 1 ? " is " : "s are ",
                      absl::StrJoin(ports, ", ", format));
}

absl::Status UnknownName(std::string_view name, std::span<const Port> ports,
                         std::string_view noun) {
  std::vector<std::string_view> known;
  for (const Port& port : ports) known.push_back(port.name);
  return InputError("the model has no ", noun, " \"", name, "\"; ", ListPorts(ports, noun),
                    DidYouMean(name, known));
}

}  // namespace

absl::StatusOr<std::vector<std::optional<Tensor>>> MatchToPorts(std::span<const Port> ports,
                                                                std::vector<NamedTensor> tensors,
                                                                std::string_view noun) {
  std::vector<std::optional<Tensor>> matched(ports.size());
  for (auto& [name, tensor] : tensors) {
    if (name.empty()) continue;
    const auto port = std::ranges::find(ports, name, &Port::name);
    if (port == ports.end()) return UnknownName(name, ports, noun);
    std::optional<Tensor>& place = matched[port - ports.begin()];
    if (place.has_value()) return InputError(noun, " \"", name, "\" was given twice");
    place = std::move(tensor);
  }
  size_t next = 0;
  for (auto& [name, tensor] : tensors) {
    if (!name.empty()) continue;
    while (next < matched.size() && matched[next].has_value()) ++next;
    if (next == matched.size()) {
      return InputError("too many ", noun, "s (", tensors.size(), ") were given for the model; ",
                        ListPorts(ports, noun));
    }
    matched[next] = std::move(tensor);
  }
  return matched;
}

absl::StatusOr<std::vector<Tensor>> BindInputs(std::span<const Port> inputs,
                                               std::vector<NamedTensor> given,
                                               std::optional<uint64_t> seed,
                                               const InputSizes& sizes) {
  TENON_ASSIGN_OR_RETURN(std::vector<std::optional<Tensor>> matched,
                         MatchToPorts(inputs, std::move(given), "input"));
  TENON_ASSIGN_OR_RETURN(const std::vector<Shape> shapes, ShapesOfInputs(inputs, matched, sizes));
  std::vector<Tensor> values;
  std::vector<const Port*> missing;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& input = inputs[i];
    if (std::optional<Tensor>& value = matched[i]) {
      values.push_back(*std::move(value));
    } else if (input.bound_value.has_value()) {
      values.push_back(*input.bound_value);
    } else if (input.is_state) {
      TENON_ASSIGN_OR_RETURN(const TensorType type, TypeOfEmptyState(input, inputs, shapes));
      values.emplace_back(type);
    } else if (seed.has_value()) {
      Port sized = input;
      sized.type.shape = shapes[i];
      if (IsOpen(sized.type)) return CannotGenerate(input, shapes[i]);
      values.push_back(GenerateInput(sized, *seed));
    } else {
      missing.push_back(&input);
    }
  }
  if (missing.empty()) return values;
  return InputError(MissingInputs(missing).message(),
                    "; a run needs every input, as with --input NAME=FILE");
}

}  // namespace tenon::runner
