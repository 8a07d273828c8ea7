#include "runner/executor/steps.h"

#include <string>
#include <utility>
#include <vector>

#include "base/status.h"
#include "runner/executor/binding.h"
#include "runner/executor/verdict.h"

namespace tenon::runner {
namespace {

absl::Status InStep(const absl::Status& status, int64_t step) {
  return status.ok() ? status
                     : Annotate(status, step == 0 ? "the prompt" : absl::StrCat("step ", step));
}

// `inputs`, with each state from `earlier` outputs if there are any, and else given or empty.
absl::StatusOr<std::vector<Tensor>> WithState(const Signature& signature,
                                              const std::vector<Argument>& inputs,
                                              const std::vector<Tensor>& earlier) {
  std::vector<NamedTensor> named;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const auto* given = std::get_if<Tensor>(&inputs[i]))
      named.push_back({signature.inputs[i].name, *given});
  }
  for (const auto& [input, output] : signature.states) {
    if (!earlier.empty()) named.push_back({signature.inputs[input].name, earlier[output]});
  }
  return BindInputs(signature.inputs, std::move(named), /*seed=*/std::nullopt);
}

}  // namespace

absl::StatusOr<v1::CheckResult> CheckSteps(Model& model, Model& stateless, const Script& script,
                                           int64_t steps, const Tolerances& tolerances) {
  const Signature& signature = model.signature();
  if (stateless.signature().outputs.size() != signature.outputs.size())
    return InputError("the model has other outputs without its state");
  v1::CheckResult result;
  result.set_passed(true);
  State state;
  std::vector<Tensor> expected;
  for (int64_t step = 0; step <= steps && result.passed(); ++step) {
    TENON_ASSIGN_OR_RETURN(const std::vector<Argument> inputs, script.InputsOf(step));
    TENON_RETURN_IF_ERROR(InStep(model.Step(inputs, state), step));
    TENON_ASSIGN_OR_RETURN(const std::vector<Tensor> all, WithState(signature, inputs, expected));
    absl::StatusOr<std::vector<Tensor>> outputs = stateless.Run(all);
    TENON_RETURN_IF_ERROR(InStep(Annotate(outputs.status(), "the model without state"), step));
    expected = *std::move(outputs);

    result.set_step(step);
    result.clear_outputs();
    for (size_t i = 0; i < expected.size(); ++i) {
      TENON_ASSIGN_OR_RETURN(const Tensor found, model.ReadOutput(i));
      v1::OutputCheck& output = *result.add_outputs() = Compare(found, expected[i], tolerances);
      output.set_name(signature.outputs[i].name);
      if (output.passed() && IsVacuous(expected[i], found.dtype())) MarkVacuous(output);
      if (!output.passed()) result.set_passed(false);
    }
  }
  return result;
}

absl::StatusOr<v1::BenchResult> TimeSteps(Model& model, const Script& script, int64_t steps,
                                          const Testbed& testbed) {
  std::vector<std::vector<Argument>> inputs(steps + 1);
  for (int64_t step = 0; step <= steps; ++step) {
    TENON_ASSIGN_OR_RETURN(inputs[step], script.InputsOf(step));
  }
  State state;
  const auto call = [&](int64_t step) {
    if (step == 0) state.Reset();
    return InStep(model.Step(inputs[step], state), step);
  };
  TENON_ASSIGN_OR_RETURN(v1::BenchResult result, BenchmarkSteps(model, call, steps, testbed));
  result.mutable_steps()->set_prompt_positions(script.prompt_positions());
  return result;
}

}  // namespace tenon::runner
