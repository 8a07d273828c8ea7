#include "compiler/driver/state.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "compiler/driver/entry.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/compile.pb.h"

namespace tenon {
namespace {

using Ports = google::protobuf::RepeatedPtrField<v1::Port>;

// The text that each `*` of the pattern stands for in `name`, if it matches.
std::optional<std::string> StarIn(std::string_view pattern, std::string_view name) {
  const int64_t stars = std::ranges::count(pattern, '*');
  if (stars == 0) return pattern == name ? std::optional<std::string>("") : std::nullopt;
  const int64_t spare = std::ssize(name) - (std::ssize(pattern) - stars);
  if (spare < 0) return std::nullopt;
  std::string text(name.substr(pattern.find('*'), spare / stars));
  if (absl::StrReplaceAll(pattern, {{"*", text}}) != name) return std::nullopt;
  return text;
}

std::string NamesOf(const Ports& ports) {
  constexpr int kShown = 6;
  std::vector<std::string> names;
  for (int i = 0; i < std::min(ports.size(), kShown); ++i) names.push_back(ports[i].name());
  if (ports.size() > kShown) names.push_back(absl::StrCat("and ", ports.size() - kShown, " more"));
  return absl::StrJoin(names, ", ");
}

absl::Status CheckPair(const v1::Port& output, const v1::Port& input) {
  const auto& given = output.type().shape();
  const auto& taken = input.type().shape();
  const auto agree = [](int64_t a, int64_t b) {
    return a == b || a == kOpenExtent || b == kOpenExtent;
  };
  const std::string refusal = absl::StrCat("output \"", output.name(),
                                           "\" cannot be the next call's \"", input.name(), "\": ");
  if (input.has_bound_value())
    return InputError(refusal, "that decides a shape, and is compiled in");
  const bool is_alike =
      output.type().dtype() == input.type().dtype() && given.size() == taken.size();
  if (is_alike && std::ranges::equal(given, taken, agree)) return absl::OkStatus();
  return InputError(refusal, "it is ", output.type().dtype(), ShapeText(given), ", and that is ",
                    input.type().dtype(), ShapeText(taken),
                    is_alike ? "; leave a dimension that grows open" : "");
}

absl::Status AddPairs(const v1::StatePattern& pattern, const v1::Signature& ports,
                      std::vector<passes::Carried>& states) {
  if (absl::StrContains(pattern.output(), '*') != absl::StrContains(pattern.input(), '*'))
    return InputError("both sides need a *, or neither");
  bool matches = false;
  for (int output = 0; output < ports.outputs_size(); ++output) {
    const std::optional<std::string> star = StarIn(pattern.output(), ports.outputs(output).name());
    if (!star) continue;
    matches = true;
    const std::string name = absl::StrReplaceAll(pattern.input(), {{"*", *star}});
    const auto input = std::ranges::find(ports.inputs(), name, &v1::Port::name);
    if (input == ports.inputs().end()) {
      return InputError("there is no input \"", name, "\" for output \"",
                        ports.outputs(output).name(), "\"; the inputs are ",
                        NamesOf(ports.inputs()));
    }
    TENON_RETURN_IF_ERROR(CheckPair(ports.outputs(output), *input));
    const passes::Carried state{static_cast<size_t>(input - ports.inputs().begin()),
                                static_cast<size_t>(output)};
    const auto earlier = std::ranges::find(states, state.input, &passes::Carried::input);
    if (earlier == states.end()) {
      states.push_back(state);
    } else if (earlier->output != state.output) {
      return InputError("input \"", name, "\" is paired with two outputs");
    }
  }
  if (matches) return absl::OkStatus();
  return InputError("its left side matches no output; the outputs are ", NamesOf(ports.outputs()));
}

}  // namespace

absl::StatusOr<ModelState> ModelState::Find(const v1::CompileSpec& spec,
                                            const graph::Imported& model) {
  ModelState state(model);
  if (spec.state().empty() || spec.has_dissection()) return state;
  const graph::Expr& main = model.module.main();
  TENON_ASSIGN_OR_RETURN(const v1::Signature ports, SignatureOf(model, main));
  for (const v1::StatePattern& pattern : spec.state()) {
    TENON_RETURN_IF_ERROR(
        Annotate(AddPairs(pattern, ports, state.states_),
                 absl::StrCat("the state ", pattern.output(), "=", pattern.input())));
  }
  const graph::Type& result = main->body()->type;
  const bool is_flat = std::ranges::none_of(result.parts, &graph::Type::is_tuple);
  if (is_flat && !ReachedFromEntry(model.module).contains("main")) {
    TENON_ASSIGN_OR_RETURN(state.module_.functions["main"],
                           passes::GrowInPlace(main, state.states_));
  }
  return state;
}

void ModelState::Describe(v1::Signature& signature) const {
  for (const passes::Carried& state : states_) {
    v1::State& entry = *signature.add_states();
    entry.set_input(state.input);
    entry.set_output(state.output);
    if (!state.growing_axis) continue;
    const int64_t axis = *state.growing_axis;
    entry.set_growing_axis(axis);
    auto& taken =
        *signature.mutable_inputs(static_cast<int>(state.input))->mutable_type()->mutable_shape();
    auto& given =
        *signature.mutable_outputs(static_cast<int>(state.output))->mutable_type()->mutable_shape();
    // The other extents are equal, and an empty cache has only the input's to go by.
    for (int other = 1; other < taken.size(); ++other)
      taken[other] = std::max(taken[other], given[other]);
    for (auto* shape : {&taken, &given})
      std::rotate(shape->begin(), shape->begin() + 1, shape->begin() + axis + 1);
  }

  const auto counts_positions = [&](const graph::Extent& extent) {
    return extent.is_open() && std::ranges::count(states_, extent, &passes::Carried::positions) > 0;
  };
  for (int input = 0; input < signature.inputs_size() && !states_.empty(); ++input) {
    const graph::Extents extents = model_->module.main()->operands[input]->extents();
    auto& dimensions = *signature.mutable_inputs(input)->mutable_dimensions();
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      if (!counts_positions(extents[axis])) continue;
      while (dimensions.size() < std::ssize(extents)) dimensions.Add();
      dimensions[axis].set_counts_positions(true);
    }
  }
}

}  // namespace tenon
