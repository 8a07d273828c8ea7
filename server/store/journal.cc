#include "server/store/journal.h"

#include "absl/log/log.h"
#include "absl/random/random.h"
#include "absl/time/clock.h"
#include "base/status.h"

namespace tenon {
namespace {

// Random rather than counted, so that an id from another server names no job here.
std::string NewJobId() {
  absl::BitGen random;
  return absl::StrCat(absl::Hex(absl::Uniform<uint64_t>(random), absl::kZeroPad16));
}

void Apply(const v1::JobEvent& event, v1::Job& job) {
  job.set_state(event.state());
  job.set_waiting(event.waiting());
  if (event.has_assigned()) job.set_runner(event.assigned());
  if (event.has_result() || event.has_error()) job.set_finish_time_ms(event.time_ms());
}

void Log(const v1::JobEvent& event) {
  const std::string job = absl::StrCat("job ", event.job(), ": ");
  LOG_IF(INFO, event.has_note()) << job << event.note();
  LOG_IF(INFO, event.has_assigned()) << job << "given to " << event.assigned();
  LOG_IF(INFO, event.has_result()) << job << "done";
  LOG_IF(INFO, event.has_error()) << job << event.error().message();
}

}  // namespace

absl::StatusOr<v1::Job> Journal::Accept(const v1::SubmitRequest& request) {
  v1::Job job;
  job.set_id(NewJobId());
  job.set_kind(request.spec().kind());
  job.set_state(v1::JOB_STATE_QUEUED);
  *job.mutable_tags() = request.spec().tags();
  job.set_submit_time_ms(absl::ToUnixMillis(absl::Now()));
  TENON_RETURN_IF_ERROR(store_->Add(job, request.spec(), request.idempotency_key()));
  Record(job, v1::JobEvent());
  return job;
}

void Journal::Record(v1::Job& job, v1::JobEvent event) {
  event.set_job(job.id());
  event.set_time_ms(absl::ToUnixMillis(absl::Now()));
  if (event.state() == v1::JOB_STATE_UNSPECIFIED) event.set_state(job.state());
  Apply(event, job);
  Log(event);

  const absl::Status stored = Annotate(store_->Append(job, std::move(event)),
                                       absl::StrCat("cannot store an event of job ", job.id()));
  LOG_IF(ERROR, !stored.ok()) << stored.message();
  const bool end_is_lost = !stored.ok() && job.finish_time_ms() != 0;

  const std::lock_guard lock(mutex_);
  if (end_is_lost) lost_ends_[job.id()] = stored;
  const auto watchers = watchers_.find(job.id());
  if (watchers == watchers_.end()) return;
  for (Watcher* watcher : watchers->second) {
    end_is_lost ? watcher->Abandon(stored) : watcher->Wake();
  }
}

void Journal::Watch(const std::string& job, Watcher& watcher) {
  const std::lock_guard lock(mutex_);
  watchers_[job].push_back(&watcher);
  if (!closed_.ok()) {
    watcher.Abandon(closed_);
  } else if (const auto lost = lost_ends_.find(job); lost != lost_ends_.end()) {
    watcher.Abandon(lost->second);
  }
}

void Journal::Unwatch(const std::string& job, Watcher& watcher) {
  const std::lock_guard lock(mutex_);
  std::vector<Watcher*>& watchers = watchers_[job];
  std::erase(watchers, &watcher);
  if (watchers.empty()) watchers_.erase(job);
}

void Journal::Close(const absl::Status& reason) {
  const std::lock_guard lock(mutex_);
  closed_ = reason;
  for (const auto& [job, watchers] : watchers_) {
    for (Watcher* watcher : watchers) watcher->Abandon(reason);
  }
}

}  // namespace tenon
