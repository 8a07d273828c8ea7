#include "compiler/onnx/refusals.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "base/status.h"

namespace tenon::onnx_import {
namespace {

// An error must fit in a message of the protocol, however subgraphs nest.
constexpr size_t kMaxListBytes = 16 << 10;

}  // namespace

absl::Status Blocked() { return absl::AbortedError("it needs a node that was refused"); }

bool IsRefusal(const absl::Status& status) {
  return absl::IsUnimplemented(status) || absl::IsAborted(status);
}

void Refusals::Add(const absl::Status& refusal, std::string_view kind) {
  if (absl::IsAborted(refusal)) {
    is_blocked_ = true;
  } else if (const auto group = std::ranges::find(groups_, kind, &Group::kind);
             group != groups_.end()) {
    ++group->count;
  } else {
    groups_.push_back({std::string(kind), refusal});
  }
}

absl::Status Refusals::ToStatus() const {
  if (groups_.empty()) return is_blocked_ ? Blocked() : absl::OkStatus();
  int64_t count = 0;
  int64_t unlisted = 0;
  std::string list;
  for (const Group& group : groups_) {
    count += group.count;
    if (list.size() > kMaxListBytes) {
      unlisted += group.count;
      continue;
    }
    absl::StrAppend(&list, "\n  ", absl::StrReplaceAll(group.first.message(), {{"\n", "\n  "}}));
    if (group.count > 1) absl::StrAppend(&list, " (and ", group.count - 1, " more like it)");
  }
  if (count == 1) return groups_[0].first;
  if (unlisted > 0) absl::StrAppend(&list, "\n  and ", unlisted, " more");
  const absl::Status error = Unsupported(count, " nodes are refused:", list);
  const auto needs_inputs = [](const Group& group) { return NeedsInputs(group.first); };
  return std::ranges::all_of(groups_, needs_inputs) ? ForWantOfInputs(error) : error;
}

}  // namespace tenon::onnx_import
