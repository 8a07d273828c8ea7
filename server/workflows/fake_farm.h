// For tests: plays a workflow against a function that stands for the farm.

#ifndef TENON_SERVER_WORKFLOWS_FAKE_FARM_H_
#define TENON_SERVER_WORKFLOWS_FAKE_FARM_H_

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "base/rpc/error_proto.h"
#include "google/protobuf/text_format.h"
#include "server/workflows/workflow.h"

namespace tenon {

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  CHECK(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

struct Played {
  std::vector<v1::JobSpec> children;
  std::vector<v1::KernelSchedule> kept;
  absl::StatusOr<v1::JobResult> outcome;
};

// Each child takes a second.
inline Played Play(Workflow& workflow,
                   const std::function<absl::StatusOr<v1::JobResult>(const v1::JobSpec&)>& farm) {
  Played played;
  for (Step step = workflow.Start();;) {
    std::ranges::copy(step.schedules.schedules(), std::back_inserter(played.kept));
    played.outcome = step.outcome;
    if (!step.child) return played;
    v1::Job child;
    child.set_kind(step.child->kind());
    child.set_submit_time_ms(1000 * std::ssize(played.children));
    child.set_finish_time_ms(child.submit_time_ms() + 1000);
    const absl::StatusOr<v1::JobResult> result = farm(played.children.emplace_back(*step.child));
    if (result.ok()) *child.mutable_result() = *result;
    if (!result.ok()) *child.mutable_error() = ToProto(result.status());
    step = workflow.Continue(child);
  }
}

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_FAKE_FARM_H_
