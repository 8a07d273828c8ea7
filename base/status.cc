#include "base/status.h"

#include "absl/strings/cord.h"

namespace tenon {
namespace {

constexpr char kNeedsInputs[] = "tenon/needs_inputs";

}  // namespace

bool IsInputFault(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsUnimplemented(status) ||
         absl::IsOutOfRange(status);
}

absl::Status ForWantOfInputs(absl::Status status) {
  status.SetPayload(kNeedsInputs, absl::Cord());
  return status;
}

bool NeedsInputs(const absl::Status& status) { return status.GetPayload(kNeedsInputs).has_value(); }

absl::Status Annotate(const absl::Status& status, std::string_view context) {
  if (status.ok() || context.empty()) return status;
  const absl::Status annotated(status.code(), absl::StrCat(context, ": ", status.message()));
  return NeedsInputs(status) ? ForWantOfInputs(annotated) : annotated;
}

}  // namespace tenon
