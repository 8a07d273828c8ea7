#include "runner/executor/audit.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "base/status.h"
#include "runner/executor/compare.h"
#include "tenon/v1/job.pb.h"

namespace tenon::runner {
namespace {

// Moving each element one place keeps it within whatever range the kernel expects. Integers may be
// offsets that must stay in order, so they move only if there are no floats.
std::vector<Tensor> Rotated(std::vector<Tensor> inputs) {
  const auto is_float = [](const Tensor& input) { return input.dtype().is_float(); };
  const bool has_floats = std::ranges::any_of(inputs, is_float);
  for (Tensor& input : inputs) {
    if (input.element_count() < 2 || (has_floats && !is_float(input))) continue;
    std::string bytes(input.bytes());
    std::ranges::rotate(bytes, bytes.begin() + input.dtype().bytes());
    input = Tensor(input.type(), std::move(bytes));
  }
  return inputs;
}

}  // namespace

absl::Status Audit(Model& timed, const std::vector<Tensor>& inputs,
                   absl::FunctionRef<absl::StatusOr<Model>()> load) {
  if (!timed.has_foreign_kernel()) return absl::OkStatus();
  const Signature& ports = timed.signature();
  for (size_t i = 0; i < inputs.size(); ++i) {
    TENON_ASSIGN_OR_RETURN(const std::string now, timed.ReadInput(i));
    if (now != inputs[i].bytes())
      return InputError("a later call of the kernel changed its input ", ports.inputs[i].name);
  }
  const auto require_fresh = [&](const std::vector<Tensor>& found, const std::vector<Tensor>& given,
                                 std::string_view when) -> absl::Status {
    TENON_ASSIGN_OR_RETURN(Model copy, load());
    copy.set_seed(timed.seed());
    TENON_ASSIGN_OR_RETURN(const std::vector<Tensor> first, copy.RunGuarded(given));
    for (size_t i = 0; i < found.size(); ++i) {
      if (found[i] == first[i] || Compare(found[i], first[i], {}).passed()) continue;
      return InputError("the kernel's output ", ports.outputs[i].name,
                        " is stale or unwritten: ", when, ", it is not what a first call gives");
    }
    return absl::OkStatus();
  };
  TENON_ASSIGN_OR_RETURN(const std::vector<Tensor> last, timed.ReadOutputs());
  TENON_RETURN_IF_ERROR(require_fresh(last, inputs, "after another call"));
  const std::vector<Tensor> others = Rotated(inputs);
  TENON_ASSIGN_OR_RETURN(const std::vector<Tensor> next, timed.RunGuarded(others));
  return require_fresh(next, others, "on new inputs");
}

}  // namespace tenon::runner
