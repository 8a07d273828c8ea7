#include "runner/executor/layers.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/formats/probe_ports.h"
#include "base/status.h"
#include "runner/executor/other_model.h"

namespace tenon::runner {
namespace {

// A mask such as -1e9 serves as well once it has saturated in float16.
constexpr double kExpectedMask = -1e8;
constexpr double kFoundMask = -6e4;

// Those that come before the probes.
std::span<const Port> OwnPorts(std::span<const Port> ports) {
  const auto is_probe = [](const Port& port) { return port.name.starts_with(kProbePrefix); };
  return {ports.begin(), std::ranges::find_if(ports, is_probe)};
}

// `range` is that of a quantised tensor, or null.
v1::ErrorSums SumErrors(const Tensor& found, const Tensor& expected, const Tensor* range) {
  double most = std::numeric_limits<double>::infinity();
  double least = -most;
  if (range != nullptr) {
    const double half_step = range->GetDouble(2) / 2;
    least = range->GetDouble(0) - half_step;
    most = range->GetDouble(1) + half_step;
  }
  uint64_t overflowed = 0, clipped = 0;
  double expected_squares = 0, found_squares = 0, error_squares = 0, clipped_squares = 0;
  double largest_error = 0, largest = 0;
  const std::vector<double> ours = found.ToDoubles();
  const std::vector<double> theirs = expected.ToDoubles();
  for (size_t i = 0; i < ours.size(); ++i) {
    const double x = ours[i], y = theirs[i];
    if (!std::isfinite(y) || (y <= kExpectedMask && x <= kFoundMask)) continue;
    largest = std::max(largest, std::abs(y));
    if (!std::isfinite(x)) {
      ++overflowed;
      continue;
    }
    const double error = x - y;
    expected_squares += y * y;
    found_squares += x * x;
    error_squares += error * error;
    largest_error = std::max(largest_error, std::abs(error));
    if (y >= least && y <= most) continue;
    ++clipped;
    clipped_squares += error * error;
  }
  v1::ErrorSums sums;
  sums.set_count(ours.size());
  sums.set_overflowed(overflowed);
  sums.set_clipped(clipped);
  sums.set_expected_squares(expected_squares);
  sums.set_found_squares(found_squares);
  sums.set_error_squares(error_squares);
  sums.set_clipped_squares(clipped_squares);
  sums.set_max_abs_error(largest_error);
  sums.set_max_abs_expected(largest);
  return sums;
}

class LayerMeter {
 public:
  LayerMeter(const ProbedCall& call, Model& reference) : call_(call), reference_(reference) {
    for (size_t i = 0; i < call.outputs.size(); ++i)
      found_[call.ports.outputs[i].name] = &call.outputs[i];
  }

  // Calls the reference, with each layer on the model's tensors or on the reference's own.
  absl::Status Call(bool takes_given) {
    const std::vector<Port>& ports = reference_.signature().inputs;
    if (inputs_.empty()) {
      TENON_ASSIGN_OR_RETURN(inputs_,
                             InputsOfOther(call_.ports.inputs, call_.inputs, OwnPorts(ports)));
      for (const Port& port : std::span(ports).subspan(inputs_.size())) {
        const Tensor* const given = Found(port.name);
        inputs_.push_back(given != nullptr ? *given : Tensor({kBool, {}}));
      }
    }
    for (size_t i = 0; i < ports.size(); ++i) {
      if (ports[i].name == ProbeSwitchPort()) inputs_[i].SetInt(0, takes_given ? 1 : 0);
    }
    TENON_RETURN_IF_ERROR(reference_.Bind(inputs_));
    return reference_.Time(1).status();
  }

  // Of the last call, by layer. It copies one output at a time, since all together are large.
  absl::StatusOr<std::map<uint32_t, v1::ErrorSums>> Errors() const {
    std::map<uint32_t, v1::ErrorSums> errors;
    const std::vector<Port>& ports = reference_.signature().outputs;
    for (size_t i = OwnPorts(ports).size(); i < ports.size(); ++i) {
      TENON_ASSIGN_OR_RETURN(const Tensor expected, reference_.ReadOutput(i));
      const Tensor* const found = Found(ports[i].name);
      const std::string_view number = absl::StripPrefix(ports[i].name, kProbePrefix);
      uint32_t layer = 0;
      if (!absl::SimpleAtoi(number, &layer) || !found || found->shape() != expected.shape())
        return InputError("its output \"", ports[i].name, "\" is no layer of the model");
      const Tensor* const range = Found(ProbeRangePort(layer));
      errors[layer] = SumErrors(*found, expected,
                                range != nullptr && range->element_count() == 3 ? range : nullptr);
    }
    return errors;
  }

  absl::Status AddTopAgreements(v1::CheckResult& check) const {
    const std::span own = OwnPorts(call_.ports.outputs);
    const auto pairs = PairPorts(own, OwnPorts(reference_.signature().outputs));
    for (size_t i = 0; i < own.size(); ++i) {
      const std::optional<size_t>& pair = pairs[i];
      if (!pair) continue;
      TENON_ASSIGN_OR_RETURN(const Tensor expected, reference_.ReadOutput(*pair));
      AddTopAgreement(own[i].name, call_.outputs[i], expected, check);
    }
    return absl::OkStatus();
  }

 private:
  const Tensor* Found(const std::string& name) const {
    return found_.contains(name) ? found_.at(name) : nullptr;
  }

  const ProbedCall& call_;
  Model& reference_;
  std::map<std::string, const Tensor*> found_;
  std::vector<Tensor> inputs_;  // The reference's.
};

}  // namespace

absl::Status MeasureLayers(const ProbedCall& call, Model& reference, v1::Execution& execution) {
  LayerMeter meter(call, reference);
  v1::CheckResult& check = *execution.mutable_check();
  check.set_passed(true);  // It only measures.
  std::map<uint32_t, v1::ErrorSums> built_up;
  if (!OwnPorts(call.ports.outputs).empty()) {
    TENON_RETURN_IF_ERROR(meter.Call(/*takes_given=*/false));
    TENON_ASSIGN_OR_RETURN(built_up, meter.Errors());
    TENON_RETURN_IF_ERROR(meter.AddTopAgreements(check));
  }
  TENON_RETURN_IF_ERROR(meter.Call(/*takes_given=*/true));
  TENON_ASSIGN_OR_RETURN(const auto added, meter.Errors());
  for (const auto& [probe, sums] : added) {
    v1::Layer& layer = *execution.add_layers();
    layer.set_probe(probe);
    *layer.mutable_added() = sums;
    *layer.mutable_built_up() = built_up[probe];
  }
  return absl::OkStatus();
}

}  // namespace tenon::runner
