// The scheduler's steps from a job's artifact to its result: runners, their leases, and waiting for
// one.

#include <algorithm>
#include <numeric>
#include <optional>

#include "absl/log/log.h"
#include "base/rpc/error_proto.h"
#include "base/rpc/protocol.h"
#include "base/status.h"
#include "base/tensor_proto.h"
#include "server/scheduler/scheduler.h"

namespace tenon {
namespace {

constexpr int kHeartbeatsPerLease = 3;
// After so many in a row, a runner gets no work for some leases' time.
constexpr int kMaxFaults = 5;
constexpr int kRestingLeases = 2;

bool LacksBlob(const absl::Status& status) {
  return absl::IsNotFound(status) || absl::IsDataLoss(status);
}

absl::Status CheckOutputsAreHeld(const v1::Execution& execution, BlobStore& blobs) {
  for (const v1::NamedTensor& output : execution.outputs()) {
    if (!output.tensor().has_blob()) continue;
    TENON_ASSIGN_OR_RETURN(const bool is_held, blobs.Has(FromProto(output.tensor().blob())));
    if (!is_held)
      return absl::DataLossError(
          absl::StrCat("the runner did not upload the output \"", output.name(), "\""));
  }
  return absl::OkStatus();
}

}  // namespace

v1::ListRunnersResponse Scheduler::ListRunners(bool with_peers) {
  const std::lock_guard lock(mutex_);
  v1::ListRunnersResponse response;
  for (const Runner& runner : fleet_.runners()) {
    v1::RunnerStatus& status = *response.add_runners() = runner.Status();
    if (is_stopping_) status.set_unhealthy("its server is stopping");
  }
  for (const Peer& peer : peers_) {
    if (with_peers) response.MergeFrom(peer.runners);
  }
  return response;
}

absl::Status Scheduler::Attach(const v1::Hello& hello, RunnerLink& link) {
  const std::lock_guard lock(mutex_);
  if (is_stopping_) return absl::UnavailableError("the server is stopping");
  TENON_RETURN_IF_ERROR(fleet_.Add(hello, link));
  if (auto trouble = troubles_.extract(hello.name()))
    fleet_.Find(link)->trouble = std::move(trouble.mapped());
  LOG(INFO) << "runner " << hello.name() << " attached";

  v1::ServerMessage message;
  v1::Welcome& welcome = *message.mutable_welcome();
  welcome.set_protocol_version(kRunnerProtocolVersion);
  welcome.set_lease_ms(absl::ToInt64Milliseconds(options_.lease));
  welcome.set_heartbeat_ms(welcome.lease_ms() / kHeartbeatsPerLease);
  link.Send(std::move(message));
  OnFleetChanged();
  return absl::OkStatus();
}

void Scheduler::Receive(const RunnerLink& link, const v1::RunnerMessage& message) {
  const std::lock_guard lock(mutex_);
  Runner* runner = fleet_.Find(link);
  if (runner == nullptr) return;

  if (message.has_heartbeat()) {
    const auto& renewed = message.heartbeat().leases();
    for (Slot& slot : runner->slots) {
      if (slot.lease && std::ranges::count(renewed, slot.lease->id) > 0)
        slot.lease->expiry = options_.now() + options_.lease;
    }
  } else if (message.has_progress()) {
    Slot* slot = runner->SlotOf(message.progress().lease());
    if (LiveJob* job = slot == nullptr ? nullptr : JobOn(*slot))
      Report(*job, message.progress().progress());
  } else if (message.has_outcome()) {
    if (Slot* slot = runner->SlotOf(message.outcome().lease())) {
      OnOutcome(*runner, *slot, message.outcome());
      Refill(*slot);
      device_freed_.notify_all();
    }
  } else if (message.has_drain()) {
    runner->is_draining = true;
    OnFleetChanged();
  }
}

void Scheduler::Detach(const RunnerLink& link) {
  const std::lock_guard lock(mutex_);
  if (Runner* runner = fleet_.Find(link)) Drop(*runner, "disconnected");
}

// Leases.

void Scheduler::Place(LiveJob& job) {
  // While others wait for such a device, none is free.
  Slot* slot = waiting_.QueueOf(job) != nullptr
                   ? nullptr
                   : fleet_.Match(job.spec.runner(), job.plan.requirement);
  slot == nullptr || slot->lease ? Wait(job) : Assign(job, *slot);
}

void Scheduler::Assign(LiveJob& job, Slot& slot) {
  waiting_.Remove(job);
  waiting_.CountDevice(job.record.submitter(), 1);
  SetUnmatchedSince(job, absl::InfiniteFuture());
  job.slot = &slot;
  job.stage.clear();
  const absl::Time now = options_.now();
  slot.lease = {++last_lease_, job.record.id(), now, now + options_.lease};

  v1::ServerMessage message;
  v1::Assignment& assignment = *message.mutable_assignment();
  assignment.set_lease(last_lease_);
  assignment.set_job(job.record.id());
  assignment.set_device(slot.device->name());
  *assignment.mutable_task() = job.ToTask();
  slot.runner->link->Send(std::move(message));

  v1::JobEvent event = EventIn(v1::JOB_STATE_RUNNING);
  event.set_assigned(slot.runner->hello.name());
  Record(job, std::move(event));
}

LiveJob* Scheduler::JobOn(const Slot& slot) {
  LiveJob* job = slot.lease ? FindJob(slot.lease->job) : nullptr;
  return job != nullptr && job->slot == &slot ? job : nullptr;
}

void Scheduler::LeaveDevice(LiveJob& job) {
  const std::optional<Lease>& lease = std::exchange(job.slot, nullptr)->lease;
  waiting_.CountDevice(job.record.submitter(), -1,
                       lease ? options_.now() - lease->start : absl::ZeroDuration());
}

void Scheduler::OnOutcome(Runner& runner, Slot& slot, const v1::TaskOutcome& outcome) {
  LiveJob* job = JobOn(slot);
  if (job != nullptr) LeaveDevice(*job);
  slot.lease.reset();
  if (job == nullptr) return;

  const absl::Status status = outcome.has_execution()
                                  ? CheckOutputsAreHeld(outcome.execution(), blobs_)
                                  : FromProto(outcome.error());
  runner.faults = absl::IsUnavailable(status) ? runner.faults + 1 : 0;
  if (runner.faults >= kMaxFaults) {
    runner.trouble = {absl::StrCat("it failed ", runner.faults,
                                   " tasks in a row, the last with: ", status.message()),
                      options_.now() + kRestingLeases * options_.lease};
    OnFleetChanged();
  }
  if (IsInputFault(status)) return Fail(*job, status);
  if (!status.ok()) {
    const absl::Status fault = Annotate(status, "runner " + runner.hello.name());
    return absl::IsUnavailable(fault) || LacksBlob(fault) ? RetryRun(*job, fault)
                                                          : Fail(*job, fault);
  }
  v1::Execution execution = outcome.execution();
  execution.set_runner(runner.hello.name());
  execution.set_device(slot.device->name());
  if (!execution.has_check() || execution.check().passed() || !job->compiled || job->doubted)
    return End(*job, job->Done(std::move(execution)));
  job->doubted = std::move(execution);
  Record(*job, EventIn(v1::JOB_STATE_QUEUED));
  Advance(*job);
}

// A blob that was lost or corrupt is built again, if it was built here.
void Scheduler::RetryRun(LiveJob& job, const absl::Status& cause) {
  if (LacksBlob(cause)) {
    job.compiled.reset();
    job.against.reset();
    job.reference.reset();
    job.plain.reset();
  }
  Retry(job, cause);
}

void Scheduler::Refill(Slot& slot) {
  if (LiveJob* job = slot.lease || is_stopping_ ? nullptr : waiting_.NextFor(slot))
    Assign(*job, slot);
}

void Scheduler::Drop(Runner& runner, std::string_view reason) {
  const absl::Status cause =
      absl::UnavailableError(absl::StrCat("runner ", runner.hello.name(), " ", reason));
  LOG(INFO) << cause.message();
  std::vector<LiveJob*> orphans;
  for (const Slot& slot : runner.slots) {
    LiveJob* job = JobOn(slot);
    if (job == nullptr) continue;
    LeaveDevice(*job);
    if (runner.is_draining) --job->failed_attempts;  // It gave notice.
    orphans.push_back(job);
  }
  if (!runner.trouble.reason.empty()) troubles_[runner.hello.name()] = runner.trouble;
  runner.link->Close(cause);
  fleet_.Remove(runner);
  for (LiveJob* job : orphans) Retry(*job, cause);
  OnFleetChanged();
  device_freed_.notify_all();
}

void Scheduler::CheckRunners(absl::Time now) {
  absl::erase_if(troubles_, [&](const auto& entry) { return entry.second.until <= now; });
  std::vector<Runner*> silent;
  bool has_recovered = false;
  for (Runner& runner : fleet_.runners()) {
    if (std::ranges::any_of(runner.slots, [&](const Slot& slot) {
          return slot.lease && now >= slot.lease->expiry;
        }))
      silent.push_back(&runner);
    if (runner.trouble.reason.empty() || now < runner.trouble.until) continue;
    runner.trouble = {};
    has_recovered = true;
  }
  const std::string reason =
      absl::StrCat("did not renew a lease within ", absl::FormatDuration(options_.lease));
  for (Runner* runner : silent)
    runner->trouble = {"it " + reason, now + kRestingLeases * options_.lease};
  for (Runner* runner : silent) Drop(*runner, reason);
  if (has_recovered) OnFleetChanged();
}

// Waiting.

void Scheduler::Wait(LiveJob& job) {
  WaitingRoom::Queue& queue = waiting_.Add(job);
  queue.reason.empty() ? Explain(queue) : TellWhy(job, queue);
}

void Scheduler::Explain(WaitingRoom::Queue& queue) {
  const LiveJob& any = queue.any();
  queue.is_matched = fleet_.Match(any.spec.runner(), any.plan.requirement) != nullptr;
  std::string reason = queue.is_matched
                           ? "every matching runner is busy"
                           : fleet_.ExplainNoMatch(any.spec.runner(), any.plan.requirement);
  if (std::exchange(queue.reason, reason) == reason) return;
  for (LiveJob* job : queue.jobs()) TellWhy(*job, queue);
}

void Scheduler::TellWhy(LiveJob& job, const WaitingRoom::Queue& queue) {
  SetUnmatchedSince(job, queue.is_matched ? absl::InfiniteFuture()
                                          : std::min(job.unmatched_since, options_.now()));
  if (queue.reason == job.record.waiting()) return;
  v1::JobEvent event = EventIn(v1::JOB_STATE_QUEUED);
  event.set_waiting(queue.reason);
  Record(job, std::move(event));
}

void Scheduler::OnFleetChanged() {
  for (Runner& runner : fleet_.runners()) {
    for (Slot& slot : runner.slots) Refill(slot);
  }
  std::vector<LiveJob*> uncompiled;
  for (const LiveJob* any : waiting_.Samples()) {
    WaitingRoom::Queue& queue = *waiting_.QueueOf(*any);
    if (any->needs_compile()) {
      std::ranges::copy(queue.jobs(), std::back_inserter(uncompiled));
    } else {
      Explain(queue);
    }
  }
  for (const LiveJob* job : uncompiled) waiting_.Remove(*job);
  for (LiveJob* job : uncompiled) Advance(*job);
}

// A queue that no runner here matches goes to the peers that have any. One whose runners here are
// busy gives each peer a part, in proportion to the devices that are free there.
void Scheduler::ShareWith(std::vector<Peer> peers) {
  const v1::ListRunnersResponse own = ListRunners(/*with_peers=*/false);
  const std::lock_guard lock(mutex_);
  peers_ = std::move(peers);
  for (const LiveJob* any : waiting_.Samples()) {
    const v1::RunnerSelector selector = any->spec.runner();
    const v1::DeviceRequirement requirement = any->plan.requirement;
    int64_t devices = CapacityOf(own, selector, requirement).suitable;
    std::vector<int64_t> takes;
    for (const Peer& peer : peers_) {
      const Capacity capacity = CapacityOf(peer.runners, selector, requirement);
      takes.push_back(devices == 0 ? capacity.suitable : capacity.free);
    }
    if (std::ranges::count(takes, 0) == std::ssize(takes)) continue;
    devices += std::reduce(takes.begin(), takes.end());
    std::vector<LiveJob*> jobs = waiting_.QueueOf(*any)->jobs();
    const int64_t count = std::ssize(jobs);
    for (size_t i = 0; i < peers_.size(); ++i) {
      for (int64_t part = (count * takes[i] + devices - 1) / devices; part > 0 && !jobs.empty();
           --part, jobs.pop_back()) {
        journal_.Offer(jobs.back()->record, peers_[i].id);
        Release(*jobs.back());
      }
    }
  }
}

}  // namespace tenon
