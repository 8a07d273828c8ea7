#include "server/compile/shared_compiles.h"

#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/blobs/fingerprint.h"

namespace tenon {
namespace {

class SharedCompiles final : public CompileQueue {
 public:
  SharedCompiles(std::unique_ptr<CompileQueue> workers, BlobStore& blobs)
      : blobs_(blobs), workers_(std::move(workers)) {}

  void Add(CompileOrder order) override {
    const std::string key =
        order.work.compile().no_cache() ? order.job : Fingerprint(order.work) + order.group;
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Flight>& flight = by_work_[key];
    if (flight == nullptr) {
      flight = std::make_shared<Flight>(key, std::to_string(++last_id_), order.group);
      flight->sources.Add(order.work);
      workers_->Add({.job = flight->id,
                     .work = std::move(order.work),
                     .priority = order.priority,
                     .submitter = order.submitter,
                     .group = order.group,
                     .started = [this, flight] { Listeners(*flight); },
                     .progressed =
                         [this, flight](const v1::Progress& progress) {
                           for (const CompileOrder& each : Listeners(*flight))
                             each.progressed(progress);
                         },
                     .paused =
                         [this, flight](const std::string& reason) {
                           for (const CompileOrder& each : Listeners(*flight)) each.paused(reason);
                         },
                     .finished =
                         [this, flight](absl::StatusOr<v1::JobResult> result) {
                           Finish(*flight, std::move(result));
                         }});
    }
    by_job_[order.job] = flight;
    order.work = {};
    flight->orders.push_back(std::move(order));
  }

  void Cancel(const std::string& job) override {
    const std::lock_guard lock(mutex_);
    const auto entry = by_job_.extract(job);
    if (entry.empty()) return;
    Flight& flight = *entry.mapped();
    std::erase_if(flight.orders, [&](const CompileOrder& order) { return order.job == job; });
    if (!flight.orders.empty()) return;
    by_work_.erase(flight.key);
    workers_->Cancel(flight.id);
  }

 private:
  struct Flight {
    std::string key;
    std::string id;
    std::string group;
    BlobSet sources;
    std::vector<CompileOrder> orders;  // `started` is empty once it has been called.
  };

  // The orders, each of which has now been told of the start.
  std::vector<CompileOrder> Listeners(Flight& flight) {
    std::unique_lock lock(mutex_);
    std::vector<CompileOrder> orders = flight.orders;
    for (CompileOrder& order : flight.orders) order.started = nullptr;
    lock.unlock();
    for (const CompileOrder& order : orders) {
      if (order.started) order.started();
    }
    return orders;
  }

  void Finish(Flight& flight, absl::StatusOr<v1::JobResult> result) {
    BlobSet made;
    if (result.ok()) made.Add(*result);
    if (absl::IsDataLoss(result.status())) {
      // The bucket may have a sound copy. Otherwise the next job is asked to upload one.
      blobs_.Recheck();
      made = flight.sources;
      result = absl::AbortedError(result.status().message());
    }
    if (const absl::Status shared = blobs_.Gather(made, flight.group); !shared.ok())
      result = absl::IsUnavailable(shared) || (result.ok() && absl::IsFailedPrecondition(shared))
                   ? absl::AbortedError(shared.message())
                   : shared;

    std::unique_lock lock(mutex_);
    const std::vector<CompileOrder> orders = std::exchange(flight.orders, {});
    if (!orders.empty()) by_work_.erase(flight.key);
    for (const CompileOrder& order : orders) by_job_.erase(order.job);
    lock.unlock();
    for (const CompileOrder& order : orders) {
      order.finished(result);
      if (result.ok() && result->has_compile()) result->mutable_compile()->set_kernels_compiled(0);
    }
  }

  BlobStore& blobs_;
  std::mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<Flight>> by_work_;
  absl::flat_hash_map<std::string, std::shared_ptr<Flight>> by_job_;
  uint64_t last_id_ = 0;
  const std::unique_ptr<CompileQueue> workers_;  // Last, so that its threads end first.
};

}  // namespace

std::unique_ptr<CompileQueue> ShareCompiles(std::unique_ptr<CompileQueue> workers,
                                            BlobStore& blobs) {
  return std::make_unique<SharedCompiles>(std::move(workers), blobs);
}

}  // namespace tenon
