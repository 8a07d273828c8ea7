#include "server/workflows/layers.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "base/rpc/error_proto.h"
#include "base/text/layer_words.h"
#include "server/workflows/data_sets.h"
#include "server/workflows/suspects.h"

namespace tenon {
namespace {

using Layers = google::protobuf::RepeatedPtrField<v1::Layer>;

// A residual sum hides a part of its branch's error, and a layer of many nodes adds up theirs. So
// the worst node need not be in the worst layer, and the nodes of so many are measured.
constexpr size_t kMostSuspects = 16;
// Of the worst layer's error. A node that adds less does not explain it.
constexpr double kLeastShare = 0.1;

void Add(const v1::ErrorSums& more, v1::ErrorSums& sums) {
  sums.set_count(sums.count() + more.count());
  sums.set_overflowed(sums.overflowed() + more.overflowed());
  sums.set_clipped(sums.clipped() + more.clipped());
  sums.set_expected_squares(sums.expected_squares() + more.expected_squares());
  sums.set_found_squares(sums.found_squares() + more.found_squares());
  sums.set_error_squares(sums.error_squares() + more.error_squares());
  sums.set_clipped_squares(sums.clipped_squares() + more.clipped_squares());
  sums.set_max_abs_error(std::max(sums.max_abs_error(), more.max_abs_error()));
  sums.set_max_abs_expected(std::max(sums.max_abs_expected(), more.max_abs_expected()));
}

// What follows an overflow is given infinities, so only the first is known to be at fault.
bool IsWorse(const v1::ErrorSums& later, const v1::ErrorSums& earlier) {
  return earlier.overflowed() == 0 &&
         (later.overflowed() > 0 || RelativeError(later) > RelativeError(earlier));
}

std::optional<int> WorstOf(const Layers& layers) {
  std::optional<int> worst;
  for (int i = 0; i < layers.size(); ++i) {
    if (IsWorse(layers[i].added(), worst ? layers[*worst].added() : v1::ErrorSums())) worst = i;
  }
  return worst;
}

// The layers that a child measured, with their names. Each takes in the unmeasured ones before it.
Layers NamedLayers(const v1::JobResult& child, const std::vector<Suspect>& launches) {
  const auto& probes = child.compile().probes();
  std::set<uint32_t> measured;
  Layers layers;
  for (const v1::Layer& figures : child.execution().layers()) {
    if (std::cmp_greater_equal(figures.probe(), probes.size())) continue;
    std::set<uint32_t> parts = {figures.probe()};
    for (auto part = parts.end(); part != parts.begin();) {
      for (const uint32_t source : probes[static_cast<int>(*--part)].sources()) {
        if (source < *part && !measured.contains(source)) parts.insert(source);
      }
    }
    measured.insert(figures.probe());
    const v1::Probe& own = probes[static_cast<int>(figures.probe())];
    v1::Layer& layer = *layers.Add() = figures;
    layer.set_tensor(own.tensor());
    layer.set_node(own.node());
    if (own.has_kernel() && own.kernel() < launches.size())
      layer.set_kernel(launches[own.kernel()].kernel);
    std::set<std::string_view> named;
    for (const uint32_t position : parts) {
      const v1::Probe& part = probes[static_cast<int>(position)];
      if (part.has_product()) layer.set_node(part.product());
      for (const std::string& node : part.nodes()) {
        if (named.insert(node).second) layer.add_nodes(node);
      }
    }
  }
  return layers;
}

class LayerMeasurement final : public Workflow {
 public:
  LayerMeasurement(v1::JobSpec check, v1::JobResult result, std::vector<Suspect> launches)
      : check_(std::move(check)), result_(std::move(result)), launches_(std::move(launches)) {
    for (const Suspect& launch : launches_) {
      probing_.add_kernels()->mutable_origins()->Assign(launch.origins.begin(),
                                                        launch.origins.end());
    }
    result_.mutable_execution()->mutable_check()->clear_top1();
  }

  Step Start() override { return Measure(); }

  Step Continue(const v1::Job& child) override {
    if (!probing_.within().empty()) return OnRefined(child.result());
    if (!child.has_result()) return Step::End(FromProto(child.error()));
    for (const v1::Layer& layer : NamedLayers(child.result(), launches_)) AddLayer(layer);
    for (const v1::TopAgreement& top : child.result().execution().check().top1())
      AddTo(top, *result_.mutable_execution()->mutable_check()->mutable_top1());
    report().set_data_sets(++data_set_);
    return data_set_ < DataSetCount(check_) ? Measure() : Refine();
  }

 private:
  // A layer's place in the report, and where it was worst.
  struct Sighting {
    int position;
    int data_set;
    v1::ErrorSums added;
    std::map<int, uint32_t> probes;  // Its Layer.probe, by data set.
  };

  v1::LayerReport& report() { return *result_.mutable_layers(); }

  Step Measure() const {
    return Step::Child("measuring the layers",
                       ProbeOfDataSet(check_, result_, data_set_, probing_));
  }

  void AddLayer(const v1::Layer& layer) {
    const auto [known, is_new] =
        sightings_.try_emplace(layer.tensor(), report().layers_size(), data_set_, layer.added());
    Sighting& worst = known->second;
    worst.probes[data_set_] = layer.probe();
    if (is_new) {
      *report().add_layers() = layer;
      return;
    }
    Add(layer.built_up(), *report().mutable_layers(worst.position)->mutable_built_up());
    Add(layer.added(), *report().mutable_layers(worst.position)->mutable_added());
    if (!IsWorse(layer.added(), worst.added)) return;
    worst.data_set = data_set_;
    worst.added = layer.added();
  }

  Step Refine() {
    const std::optional<int> worst = WorstOf(report().layers());
    if (!worst) return Step::End(result_);
    const v1::Layer& layer = report().layers(*worst);
    report().set_worst(*worst);
    report().set_worst_node(layer.node());

    const int data_set = sightings_.at(layer.tensor()).data_set;
    suspects_ = {*worst};
    for (int i = 0; layer.added().overflowed() == 0 && i < report().layers_size(); ++i) {
      if (i != *worst) suspects_.push_back(i);
    }
    std::ranges::stable_sort(suspects_, std::greater(),
                             [&](int i) { return RelativeError(report().layers(i).added()); });
    suspects_.resize(std::min(suspects_.size(), kMostSuspects));
    for (const int suspect : suspects_) {
      const auto& probes = sightings_.at(report().layers(suspect).tensor()).probes;
      if (probes.contains(data_set)) probing_.add_within(probes.at(data_set));
    }
    return Step::Child("finding the worst node",
                       ProbeOfDataSet(check_, result_, data_set, probing_));
  }

  std::optional<int> SuspectWith(const std::string& node) {
    const auto suspect = std::ranges::find_if(
        suspects_, [&](int i) { return std::ranges::count(report().layers(i).nodes(), node) > 0; });
    return suspect == suspects_.end() ? std::nullopt : std::optional(*suspect);
  }

  // If the child failed, or the worst layer errs only when it is fused, that layer's name stands.
  Step OnRefined(const v1::JobResult& child) {
    const v1::ErrorSums whole = report().layers(static_cast<int>(report().worst())).added();
    Layers parts;
    for (const v1::Layer& part : NamedLayers(child, launches_)) {
      // A tensor that a kernel never stores may overflow only because it is now stored.
      if (SuspectWith(part.node()) && (part.added().overflowed() > 0) == (whole.overflowed() > 0))
        *parts.Add() = part;
    }
    const std::optional<int> worst = WorstOf(parts);
    if (!worst) return Step::End(result_);
    const v1::Layer& part = parts[*worst];
    if (whole.overflowed() > 0 ||
        RelativeError(part.added()) > kLeastShare * RelativeError(whole)) {
      report().set_worst(SuspectWith(part.node()).value_or(0));
      report().set_worst_node(part.node());
      *report().mutable_worst_added() = part.added();
    }
    return Step::End(result_);
  }

  const v1::JobSpec check_;
  v1::JobResult result_;
  const std::vector<Suspect> launches_;
  v1::Probing probing_;
  int data_set_ = 0;
  std::map<std::string, Sighting> sightings_;  // By the layer's tensor.
  std::vector<int> suspects_;  // The positions of the layers that are refined, the worst first.
};

}  // namespace

std::unique_ptr<Workflow> MakeLayerMeasurement(v1::JobSpec check, const v1::JobResult& result,
                                               const v1::Manifest& manifest) {
  return std::make_unique<LayerMeasurement>(std::move(check), result, LaunchesIn(manifest));
}

}  // namespace tenon
