#include "server/workflows/parts.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "server/workflows/bindings.h"

namespace tenon {

bool MayDiverge(const v1::OutputCheck& output) {
  return output.verdict() == v1::OutputCheck::VERDICT_DIFFERENCE ||
         (output.verdict() == v1::OutputCheck::VERDICT_INCONCLUSIVE && !output.is_vacuous());
}

v1::JobSpec CaptureInputs(v1::JobSpec check, const std::vector<Origins>& parts, bool absorbs,
                          bool keeps_layouts) {
  v1::JobSpec run = std::move(check);
  run.set_kind(v1::JOB_KIND_RUN);
  run.set_generates_inputs(true);
  run.clear_check();
  run.clear_bench();
  run.mutable_compile()->mutable_placement()->clear_pins();  // A part may lack what one names.
  v1::Dissection& dissection = *run.mutable_compile()->mutable_dissection();
  for (const Origins& part : parts)
    dissection.add_parts()->mutable_origins()->Assign(part.begin(), part.end());
  dissection.set_absorbs(absorbs);
  dissection.set_keeps_layouts(keeps_layouts);
  dissection.set_gives_inputs(true);
  return run;
}

absl::StatusOr<v1::JobSpec> CheckParts(v1::JobSpec capture, const v1::Execution& captured) {
  v1::JobSpec check = std::move(capture);
  check.set_kind(v1::JOB_KIND_CHECK);
  // The model's own inputs still decide its shapes, though the job's are now those of the parts.
  TENON_ASSIGN_OR_RETURN(*check.mutable_compile(), BindInputs(check.compile(), check));
  check.mutable_compile()->mutable_dissection()->set_gives_inputs(false);
  *check.mutable_inputs() = captured.outputs();
  check.clear_sizes();
  return check;
}

std::optional<WrongPart> FirstWrongPart(const v1::JobResult& result) {
  const auto& outputs = result.execution().check().outputs();
  auto wrong = std::ranges::find_if(outputs, [](const v1::OutputCheck& output) {
    return !output.passed() && output.verdict() != v1::OutputCheck::VERDICT_INCONCLUSIVE;
  });
  if (wrong == outputs.end()) wrong = std::ranges::find_if(outputs, MayDiverge);
  if (wrong == outputs.end()) return std::nullopt;

  const std::string_view name = absl::StripPrefix(wrong->name(), "part");  // See Dissection.parts.
  int index = -1;
  if (!absl::SimpleAtoi(name.substr(0, name.find('_')), &index) || index < 0 ||
      index >= result.compile().parts_size())
    return std::nullopt;
  const auto& origins = result.compile().parts(index).origins();
  return WrongPart{static_cast<size_t>(index), {origins.begin(), origins.end()}, *wrong};
}

}  // namespace tenon
