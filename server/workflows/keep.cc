#include "server/workflows/keep.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "base/rpc/error_proto.h"
#include "base/text/layer_words.h"
#include "server/workflows/data_sets.h"
#include "server/workflows/fewest.h"

namespace tenon {
namespace {

using Names = FewestSearch::Names;

constexpr uint32_t kMostTrials = 100;
constexpr double kLargestFloat16 = 65504;
constexpr uint32_t kPricingMs = 2000;

// A tensor out of range needs its node, and all that read it. Then come the nodes at which the
// error grows most, each with those before it, whose rounding it may be magnifying.
FewestSearch Rank(const v1::JobResult& probed, bool may_overflow) {
  const auto& probes = probed.compile().probes();
  std::map<uint32_t, const v1::Layer*> layers;
  for (const v1::Layer& layer : probed.execution().layers()) {
    if (std::cmp_less(layer.probe(), probes.size())) layers[layer.probe()] = &layer;
  }
  const auto built_up = [&](uint32_t probe) {
    return layers.contains(probe) ? layers.at(probe)->built_up() : v1::ErrorSums();
  };
  const auto is_out_of_range = [&](uint32_t probe) {
    return may_overflow && built_up(probe).max_abs_expected() > kLargestFloat16;
  };

  Names ranked;
  std::set<std::string> known;
  const auto add = [&](const auto& nodes) {
    std::ranges::copy_if(nodes, std::back_inserter(ranked),
                         [&](const std::string& node) { return known.insert(node).second; });
  };
  std::multimap<double, uint32_t, std::greater<>> by_growth;
  for (const auto& [position, layer] : layers) {
    const v1::Probe& probe = probes[static_cast<int>(position)];
    if (is_out_of_range(position) || std::ranges::any_of(probe.sources(), is_out_of_range))
      add(probe.nodes());
    double before = 0;
    for (const uint32_t source : probe.sources())
      before = std::max(before, RelativeError(built_up(source)));
    const double growth = RelativeError(layer->built_up()) - before;
    by_growth.emplace(layer->added().overflowed() > 0
                          ? std::numeric_limits<double>::infinity()
                          : std::fmax(growth, RelativeError(layer->added())),
                      position);
  }
  const size_t out_of_range = ranked.size();
  for (const auto& [growth, position] : by_growth) {
    const v1::Probe& probe = probes[static_cast<int>(position)];
    add(probe.nodes());
    for (const uint32_t source : probe.sources()) {
      if (source < position) add(probes[static_cast<int>(source)].nodes());
    }
  }
  add(probed.compile().nodes());
  return {std::move(ranked), out_of_range};
}

class KeepSearch final : public Workflow {
 public:
  KeepSearch(v1::JobSpec check, v1::JobResult result)
      : check_(std::move(check)), result_(std::move(result)), first_(result_) {}

  Step Start() override {
    result_.mutable_keep();
    return OnChecked(result_.execution().check().passed());
  }

  Step Continue(const v1::Job& child) override {
    if (child.kind() == v1::JOB_KIND_BENCH) {
      // The nodes stand, whatever became of their timing.
      if (const v1::Execution& timed = child.result().execution(); timed.has_bench())
        *keep().mutable_cost() = timed.bench();
      return Step::End(result_);
    }
    if (!child.has_result()) return Step::End(FromProto(child.error()));
    const v1::JobResult& result = child.result();
    if (!result.compile().probes().empty()) {
      order_.assign(result.compile().nodes().begin(), result.compile().nodes().end());
      return Try(search_.emplace(Rank(result, check_.compile().precision() != "bfloat16")));
    }
    if (data_set_ == 0) first_ = result;
    return OnChecked(result.execution().check().passed());
  }

 private:
  v1::KeepResult& keep() { return *result_.mutable_keep(); }

  Step Check() {
    v1::JobSpec check = CheckOfDataSet(check_, result_, data_set_);
    check.mutable_compile()->mutable_keep()->Add(nodes_.begin(), nodes_.end());
    return Step::Child(absl::StrCat("keeping ", nodes_.size(), " in float32"), std::move(check));
  }

  Step OnChecked(bool passed) {
    if (passed && ++data_set_ < DataSetCount(check_)) return Check();
    if (!search_) {
      if (passed) return Step::End(result_);
      return Step::Child("ranking the nodes", ProbeOfDataSet(check_, result_, data_set_, {}));
    }
    if (passed) best_ = first_;
    search_->Learn(passed);
    return Try(*search_);
  }

  Step Try(const FewestSearch& search) {
    std::optional<Names> next = search.Next();
    if (next && keep().trials() < kMostTrials) {
      keep().set_trials(keep().trials() + 1);
      nodes_ = *std::move(next);
      data_set_ = 0;
      return Check();
    }
    const std::optional<Names>& best = search.best();
    if (!best) {
      keep().set_failure("the check fails even with all nodes outside branches and loops kept");
      return Step::End(result_);
    }
    if (next)
      keep().set_failure(
          absl::StrCat("fewer may do, but ", kMostTrials, " is the limit of trials"));
    return Adopt({best->begin(), best->end()});
  }

  Step Adopt(std::set<std::string> nodes) {
    for (const std::string& node : order_) {
      if (nodes.erase(node) > 0) keep().add_nodes(node);
    }
    *result_.mutable_compile() = best_.compile();
    *result_.mutable_execution() = best_.execution();
    if (result_.execution().emulated()) return Step::End(result_);
    v1::JobSpec bench = CheckOfDataSet(check_, result_, 0);
    bench.set_kind(v1::JOB_KIND_BENCH);
    bench.set_name("the cost of nodes in float32");  // No part of the model's history.
    bench.set_emulate(false);
    bench.clear_check();
    bench.clear_against_artifact();
    bench.mutable_bench()->set_skips_check(true);
    bench.mutable_bench()->set_min_time_ms(kPricingMs);
    *bench.mutable_against() = bench.compile();
    bench.mutable_compile()->mutable_keep()->MergeFrom(keep().nodes());
    return Step::Child("timing the nodes that are kept", std::move(bench));
  }

  const v1::JobSpec check_;
  v1::JobResult result_;
  Names order_;  // Of the model's nodes.
  std::optional<FewestSearch> search_;
  Names nodes_;  // That are on trial.
  int data_set_ = 0;
  // The check of the first data set: in this trial, and in the last that passed.
  v1::JobResult first_;
  v1::JobResult best_;
};

}  // namespace

std::unique_ptr<Workflow> MakeKeepSearch(v1::JobSpec check, const v1::JobResult& result) {
  return std::make_unique<KeepSearch>(std::move(check), result);
}

}  // namespace tenon
