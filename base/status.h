// Errors. Whatever a request can cause is an absl::Status; CHECK is for broken invariants alone.

#ifndef TENON_BASE_STATUS_H_
#define TENON_BASE_STATUS_H_

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace tenon {

// The input is malformed or inconsistent. The arguments are joined as by absl::StrCat.
template <typename... Parts>
absl::Status InputError(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// The input is valid, and needs something that Tenon does not have.
template <typename... Parts>
absl::Status Unsupported(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

// Whether the input is at fault (exit status 2), rather than the farm (exit status 3). That is so
// for kInvalidArgument, kUnimplemented and kOutOfRange, and for no other code.
bool IsInputFault(const absl::Status& status);

// Marks an error that would not have arisen had the job given the values of its inputs.
absl::Status ForWantOfInputs(absl::Status status);
bool NeedsInputs(const absl::Status& status);

// `status` with "context: " before its message. An OK status or an empty context changes nothing.
absl::Status Annotate(const absl::Status& status, std::string_view context);

}  // namespace tenon

#define TENON_RETURN_IF_ERROR(expression)                                                  \
  do {                                                                                     \
    if (absl::Status tenon_status = (expression); !tenon_status.ok()) return tenon_status; \
  } while (false)

#define TENON_CONCAT_INNER(a, b) a##b
#define TENON_CONCAT(a, b) TENON_CONCAT_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define TENON_ASSIGN_OR_RETURN_INNER(holder, target, ...) \
  auto holder = (__VA_ARGS__);                            \
  if (!holder.ok()) return std::move(holder).status();    \
  target = *std::move(holder)
// NOLINTEND(bugprone-macro-parentheses)

// Assigns the value of a StatusOr to `target`, or returns its error.
#define TENON_ASSIGN_OR_RETURN(target, ...) \
  TENON_ASSIGN_OR_RETURN_INNER(TENON_CONCAT(tenon_result_, __LINE__), target, __VA_ARGS__)

#endif  // TENON_BASE_STATUS_H_
