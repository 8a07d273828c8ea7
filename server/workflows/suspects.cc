#include "server/workflows/suspects.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon {
namespace {

// The launches of one routine.
class Launches {
 public:
  Launches(const v1::Manifest& manifest, std::string_view routine_name) {
    for (const v1::Routine& routine : manifest.program().routines()) {
      if (routine.name() != routine_name) continue;
      for (const v1::Instruction& instruction : routine.instructions()) {
        const auto& launch = instruction.launch();
        if (launch.origins().empty() ||
            std::cmp_greater_equal(launch.kernel(), manifest.kernels_size()))
          continue;
        const std::set<std::string> sorted(launch.origins().begin(), launch.origins().end());
        for (const std::string& origin : sorted) by_origin_[origin].push_back(all_.size());
        all_.push_back({manifest.kernels(static_cast<int>(launch.kernel())).symbol(),
                        {sorted.begin(), sorted.end()}});
      }
    }
  }

  const std::vector<Suspect>& all() const { return all_; }

  // Whether a later launch, or one with more origins, has all the origins of this one.
  bool IsCovered(size_t index) const {
    const Origins& own = all_[index].origins;
    return std::ranges::any_of(by_origin_.at(own[0]) | std::views::reverse, [&](size_t other) {
      const Origins& theirs = all_[other].origins;
      return (other > index || theirs.size() > own.size()) && std::ranges::includes(theirs, own);
    });
  }

  // `origins`, and those of each launch that shares one with them.
  Origins Widen(const Origins& origins) const {
    std::set<std::string> wider(origins.begin(), origins.end());
    for (const std::string& origin : origins) {
      const auto sharers = by_origin_.find(origin);
      if (sharers == by_origin_.end()) continue;
      for (const size_t index : sharers->second)
        wider.insert(all_[index].origins.begin(), all_[index].origins.end());
    }
    return {wider.begin(), wider.end()};
  }

 private:
  std::vector<Suspect> all_;
  absl::flat_hash_map<std::string, std::vector<size_t>> by_origin_;
};

}  // namespace

std::vector<Suspect> LaunchesIn(const v1::Manifest& manifest) {
  return Launches(manifest, "main").all();
}

std::vector<Suspect> SuspectsIn(const v1::Manifest& manifest) {
  const Launches running(manifest, "main");
  const Launches preparing(manifest, "prepare");
  std::vector<Suspect> suspects;
  for (size_t i = 0; i < running.all().size(); ++i) {
    if (running.IsCovered(i)) continue;
    const Suspect& launch = running.all()[i];
    suspects.push_back(launch);
    if (Origins wider = preparing.Widen(launch.origins); wider != launch.origins)
      suspects.push_back({launch.kernel, std::move(wider)});
  }
  return suspects;
}

}  // namespace tenon
