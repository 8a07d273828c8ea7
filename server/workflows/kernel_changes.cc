// A kernel that both models launch equally often is compared with itself. The other launches are
// grouped by the nodes that they compute, so that a change of fusion sets like against like.

#include "server/workflows/kernel_changes.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <string>
#include <utility>

#include "absl/strings/str_split.h"

namespace tenon {
namespace {

constexpr size_t kMostCauses = 5;
// Shares of the loss: that the causes explain together, and that one explains at least.
constexpr double kEnough = 0.8;
constexpr double kLeast = 0.1;

struct Launch {
  const v1::KernelTime* time;
  bool is_new;  // Whether it is the model's, and not the baseline's.
};

// For each launch, the first of its group.
std::vector<size_t> Group(const std::vector<Launch>& launches) {
  std::map<std::string, int> surplus;
  for (const auto& [time, is_new] : launches) surplus[time->symbol()] += is_new ? 1 : -1;
  std::vector<size_t> leaders(launches.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto find = [&](size_t i) {
    while (leaders[i] != i) i = leaders[i] = leaders[leaders[i]];
    return i;
  };
  std::map<std::string, size_t> by_symbol, by_node;
  const auto join = [&](std::map<std::string, size_t>& firsts, std::string_view key, size_t i) {
    const size_t a = find(firsts.emplace(key, i).first->second), b = find(i);
    leaders[std::max(a, b)] = std::min(a, b);
  };
  for (size_t i = 0; i < launches.size(); ++i) {
    const v1::KernelTime& time = *launches[i].time;
    if (surplus.at(time.symbol()) == 0) {
      join(by_symbol, time.symbol(), i);
      continue;
    }
    for (const std::string_view node : absl::StrSplit(time.origin(), ", ")) join(by_node, node, i);
  }
  for (size_t i = 0; i < launches.size(); ++i) leaders[i] = find(i);
  return leaders;
}

double LossOf(const v1::KernelChange& change) { return change.ms() - change.baseline_ms(); }

}  // namespace

std::vector<v1::KernelChange> CausesOfSlowdown(const std::vector<v1::BenchResult>& trials) {
  std::vector<Launch> launches;
  std::map<std::string, bool> is_old;  // By symbol.
  for (const v1::BenchResult& trial : trials) {
    for (const v1::KernelTime& time : trial.profile()) launches.push_back({&time, true});
    for (const v1::KernelTime& time : trial.comparison().against().profile()) {
      launches.push_back({&time, false});
      is_old[time.symbol()] = true;
    }
  }
  const std::vector<size_t> leaders = Group(launches);
  std::map<size_t, v1::KernelChange> groups;
  std::map<size_t, std::pair<bool, double>> namesakes;  // A new kernel names its group first.
  double loss = 0;
  for (size_t i = 0; i < launches.size(); ++i) {
    const auto& [time, is_new] = launches[i];
    const double ms = time->median_ms() / static_cast<double>(trials.size());
    v1::KernelChange& group = groups[leaders[i]];
    is_new ? group.set_ms(group.ms() + ms) : group.set_baseline_ms(group.baseline_ms() + ms);
    loss += is_new ? ms : -ms;
    const std::pair claim(!is_old[time->symbol()], ms);
    if (!is_new || claim <= namesakes[leaders[i]]) continue;
    namesakes[leaders[i]] = claim;
    group.set_symbol(time->symbol());
    group.set_origin(time->origin());
  }

  std::vector<v1::KernelChange> causes;
  for (auto& [leader, group] : groups) {
    if (LossOf(group) > kLeast * std::max(loss, 0.0)) causes.push_back(std::move(group));
  }
  std::ranges::stable_sort(causes, std::greater(), LossOf);
  size_t count = 0;
  for (double explained = 0;
       count < std::min(causes.size(), kMostCauses) && (count == 0 || explained < kEnough * loss);)
    explained += LossOf(causes[count++]);
  causes.resize(count);
  return causes;
}

}  // namespace tenon
