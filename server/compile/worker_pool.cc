#include "server/compile/worker_pool.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace tenon {
namespace {

class WorkerPool final : public CompileQueue {
 public:
  WorkerPool(int workers, const WorkerOptions& options, DataFolder data)
      : workers_(workers), options_(options), data_(std::move(data)) {
    for (int i = 0; i < workers; ++i) {
      threads_.emplace_back([this] {
        while (ServeOneOrder()) {
        }
      });
    }
  }

  ~WorkerPool() override {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    for (const auto& [job, worker] : busy_) worker->Kill();
    changed_.notify_all();
  }

  void Add(CompileOrder order) override {
    const std::lock_guard lock(mutex_);
    uint64_t& turn = last_turns_[order.submitter];
    turn = std::max(turn, turn_) + 1;
    const Rank rank(-int64_t{order.priority}, turn);
    orders_.emplace(rank, std::move(order));
    changed_.notify_one();
  }

  void Cancel(const std::string& job) override {
    const std::lock_guard lock(mutex_);
    std::erase_if(orders_, [&](const auto& entry) { return entry.second.job == job; });
    if (const auto busy = busy_.extract(job)) busy.mapped()->Kill();
  }

 private:
  // The priority, negated, and the turn.
  using Rank = std::pair<int64_t, uint64_t>;

  // Waits for an order and carries it out. False once the pool is stopping.
  bool ServeOneOrder() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || !orders_.empty(); });
    if (stopping_) return false;
    const auto first = orders_.extract(orders_.begin());
    const CompileOrder& order = first.mapped();
    turn_ = first.key().second;
    if (orders_.empty()) last_turns_.clear();
    absl::StatusOr<std::unique_ptr<WorkerProcess>> worker = TakeWorker(order.group);
    if (!worker.ok()) {
      lock.unlock();
      order.finished(worker.status());
      return true;
    }
    busy_[order.job] = worker->get();
    lock.unlock();

    order.started();
    absl::StatusOr<v1::JobResult> result = (*worker)->Compile(order);

    lock.lock();
    // The worker of a cancelled order may have answered just before it was killed.
    const bool cancelled = busy_.erase(order.job) == 0;
    if (!cancelled) idle_.push_back(*std::move(worker));
    lock.unlock();
    order.finished(std::move(result));
    return true;
  }

  absl::StatusOr<std::unique_ptr<WorkerProcess>> TakeWorker(const std::string& group) {
    for (auto idle = idle_.rbegin(); idle != idle_.rend(); ++idle) {
      if (!(*idle)->CanServe(group)) continue;
      std::unique_ptr<WorkerProcess> worker = std::move(*idle);
      std::erase(idle_, nullptr);
      return worker;
    }
    if (!idle_.empty() && std::ssize(idle_) + std::ssize(busy_) >= workers_)
      idle_.erase(idle_.begin());
    return WorkerProcess::Start(options_, data_, group);
  }

  const int workers_;
  const WorkerOptions options_;
  const DataFolder data_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool stopping_ = false;
  std::multimap<Rank, CompileOrder> orders_;
  uint64_t turn_ = 0;
  absl::flat_hash_map<std::string, uint64_t> last_turns_;  // By submitter.
  std::vector<std::unique_ptr<WorkerProcess>> idle_;       // The last to be used is last.
  absl::flat_hash_map<std::string, WorkerProcess*> busy_;  // By job.

  std::vector<std::jthread> threads_;  // Last, so that they end first.
};

}  // namespace

std::unique_ptr<CompileQueue> StartWorkerPool(int workers, const WorkerOptions& options,
                                              DataFolder data) {
  return std::make_unique<WorkerPool>(workers, options, std::move(data));
}

}  // namespace tenon
