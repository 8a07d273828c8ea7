#include "server/workflows/bindings.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/formats/tensor_proto.h"
#include "base/status.h"

namespace tenon {
namespace {

// Enough for two numbers for each axis of any tensor. The values of a bound input enter the
// artifact cache's key, so a larger one, such as a sentence of tokens, would miss it every time.
constexpr int64_t kMaxBoundElements = 64;
constexpr int64_t kMaxBoundReals = 10;

absl::StatusOr<v1::InputBinding> BindingOf(const v1::NamedTensor& input, const v1::Source& source) {
  TENON_ASSIGN_OR_RETURN(const TensorType type, CheckedType(input.tensor()));
  v1::InputBinding binding;
  binding.set_name(input.name());
  *binding.mutable_type() = input.tensor().type();
  // ONNX has floats that decide a shape, such as the scales of Resize, and bools that choose a
  // branch.
  const bool may_decide = type.dtype.is_integer() ? type.element_count() <= kMaxBoundElements
                                                  : source.has_onnx() && type.rank() <= 1 &&
                                                        type.element_count() <= kMaxBoundReals;
  if (may_decide && !input.tensor().has_blob()) {
    binding.set_data(input.tensor().data());
  }
  return binding;
}

}  // namespace

absl::StatusOr<v1::CompileSpec> BindInputs(const v1::CompileSpec& stated, const v1::JobSpec& job) {
  if (stated.has_dissection() && !stated.dissection().gives_inputs()) return stated;
  // The shapes of a model with state change from call to call.
  if (!stated.state().empty() && job.kind() != v1::JOB_KIND_COMPILE) return stated;
  v1::CompileSpec spec = stated;
  spec.clear_inputs();
  const auto is_unbound = [&](const std::string& name) {
    return !name.empty() && std::ranges::count(job.unbound_inputs(), name) > 0;
  };
  const auto& inputs = job.inputs();
  for (const v1::NamedTensor& input : inputs) {
    if (is_unbound(input.name())) continue;
    TENON_ASSIGN_OR_RETURN(*spec.add_inputs(), BindingOf(input, stated.source()));
  }
  for (const v1::InputBinding& binding : stated.inputs()) {
    const auto given = std::ranges::find(inputs, binding.name(), &v1::NamedTensor::name);
    if (binding.name().empty() || given == inputs.end() || is_unbound(binding.name())) {
      *spec.add_inputs() = binding;
      continue;
    }
    const auto& shape = given->tensor().type().shape();
    if (!std::ranges::equal(shape, binding.type().shape())) {
      return InputError("input \"", binding.name(), "\" has the shape [",
                        absl::StrJoin(shape, ", "), "], but its shape is also stated as [",
                        absl::StrJoin(binding.type().shape(), ", "), "]");
    }
  }
  return spec;
}

}  // namespace tenon
