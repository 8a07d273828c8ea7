#include "server/peering.h"

#include <algorithm>
#include <utility>

#include "absl/log/log.h"
#include "base/system/pause.h"
#include "server/scheduler/scheduler.h"

namespace tenon {
namespace {

constexpr absl::Duration kTickInterval = absl::Milliseconds(100);
constexpr absl::Duration kOfferInterval = absl::Milliseconds(10);
constexpr absl::Duration kAnnounceInterval = absl::Milliseconds(250);
constexpr absl::Duration kClaimInterval = absl::Seconds(1);

}  // namespace

Peering::Peering(const Options& options, Scheduler& scheduler, Journal& journal)
    : options_(options), scheduler_(scheduler), journal_(journal) {
  if (!journal.store().is_shared()) return;
  Announce();
  Every(std::min(kAnnounceInterval, options.lease / 3), [this] { Announce(); });
  Every(kOfferInterval, [this] {
    if (!has_offer_.exchange(false) && absl::Now() < next_claim_) return;
    scheduler_.Recover().IgnoreError();  // Announce reports a database that is away.
    next_claim_ = absl::Now() + kClaimInterval;
  });
  threads_.emplace_back([this](const std::stop_token& stop) { Listen(stop); });
}

Peering::~Peering() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
  if (journal_.store().is_shared())
    journal_.store().Announce(absl::Now(), absl::UnixEpoch(), {}).IgnoreError();
}

absl::Status Peering::health() {
  const std::lock_guard lock(mutex_);
  return health_;
}

void Peering::Every(absl::Duration interval, std::function<void()> task) {
  threads_.push_back(Repeat(absl::ToChronoMilliseconds(interval), std::move(task)));
}

void Peering::Announce() {
  const absl::Time now = absl::Now();
  absl::StatusOr<std::vector<Peer>> peers = journal_.store().Announce(
      now, now + options_.lease, scheduler_.ListRunners(/*with_peers=*/false));
  const absl::Status status = peers.status();
  if (peers.ok()) scheduler_.ShareWith(*std::move(peers));
  const std::lock_guard lock(mutex_);
  LOG_IF(WARNING, health_.ok() && !status.ok()) << status.message();
  health_ = status.ok() ? status : absl::UnavailableError("the job database does not answer");
}

void Peering::Listen(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const absl::StatusOr<News> news = journal_.store().AwaitNews(kTickInterval);
    if (!news.ok()) {
      // Behind a pooler this is all that happens, so it must leave the database to others too.
      const absl::Time start = absl::Now();
      CatchUp();
      Pause(absl::ToChronoMilliseconds(std::max(kTickInterval, 3 * (absl::Now() - start))), stop);
      continue;
    }
    if (news->has_offer) has_offer_ = true;
    for (const std::string& job : news->seized) scheduler_.Forget(job);
    for (const std::string& job : news->changed) journal_.Wake(job);
  }
}

void Peering::CatchUp() {
  has_offer_ = true;
  journal_.WakeAll();
  // Another server may have cancelled a job. One that holds no device finds out at its next event.
  const v1::ListRunnersResponse own = scheduler_.ListRunners(/*with_peers=*/false);
  for (const v1::RunnerStatus& runner : own.runners()) {
    for (const std::string& job : runner.jobs()) {
      const absl::StatusOr<v1::Job> record = journal_.store().Get(job);
      if (absl::IsUnavailable(record.status())) return;
      if (record.ok() && record->finish_time_ms() != 0) scheduler_.Forget(job);
    }
  }
}

}  // namespace tenon
