#include "server/workflows/divergence.h"

#include <algorithm>
#include <utility>

#include "base/rpc/error_proto.h"
#include "server/workflows/parts.h"
#include "server/workflows/shrink.h"

namespace tenon {
namespace {

class DivergenceSearch final : public Workflow {
 public:
  DivergenceSearch(v1::JobSpec check, v1::JobResult result, std::vector<Suspect> suspects)
      : check_(std::move(check)), result_(std::move(result)), suspects_(std::move(suspects)) {
    *check_.mutable_compile()->mutable_targets() = result_.compile().targets();
  }

  Step Start() override {
    if (suspects_.empty()) return NotLocated();
    std::vector<Origins> parts(suspects_.size());
    std::ranges::transform(suspects_, parts.begin(), &Suspect::origins);
    return Try(Phase::kLocate, parts);
  }

  Step Continue(const v1::Job& child) override {
    if (!child.has_result()) return Step::End(FromProto(child.error()));
    const v1::JobResult& result = child.result();
    if (child.kind() == v1::JOB_KIND_RUN) {
      absl::StatusOr<v1::JobSpec> check = CheckParts(std::move(trial_), result.execution());
      if (!check.ok()) return Step::End(check.status());
      trial_ = *std::move(check);
      return Step::Child(Label(), trial_);
    }
    const std::optional<WrongPart> wrong = FirstWrongPart(result);
    switch (phase_) {
      case Phase::kLocate:
        return wrong && wrong->index < suspects_.size() ? OnLocated(*wrong) : NotLocated();
      case Phase::kIsolate:
        return OnIsolated(wrong);
      case Phase::kShrink:
        return wrong && wrong->origins.size() < smallest_.size()
                   ? Shrink(wrong->origins)
                   : Try(Phase::kConfirm, {smallest_});
      case Phase::kConfirm:
        if (!wrong) smallest_.clear();
        return Blame(0);
      case Phase::kBlame:
        return wrong ? Conclude(optimizations()[optimization_]) : Blame(optimization_ + 1);
      case Phase::kExport:
        *divergence().mutable_shrunk() = ReproducerOf(trial_, smallest_, result.plan());
        return Step::End(result_);
    }
  }

 private:
  enum class Phase : uint8_t { kLocate, kIsolate, kShrink, kConfirm, kBlame, kExport };

  static Step NotLocated() {
    return Step::End(
        absl::NotFoundError("each kernel outside branches and loops is right for its own inputs"));
  }

  v1::Divergence& divergence() { return *result_.mutable_first_divergence(); }
  const google::protobuf::RepeatedPtrField<std::string>& optimizations() const {
    return result_.compile().optimizations();
  }

  std::string Label() const {
    if (phase_ == Phase::kLocate || phase_ == Phase::kIsolate) return "finding the wrong kernel";
    return phase_ == Phase::kBlame ? "finding the wrong optimisation" : "shrinking";
  }

  // Starts the first of the two children that check some parts.
  Step Try(Phase phase, const std::vector<Origins>& parts) {
    phase_ = phase;
    trial_ = CaptureInputs(check_, parts, /*absorbs=*/phase == Phase::kLocate, keeps_layouts_);
    return Step::Child(Label(), trial_);
  }

  Step OnLocated(const WrongPart& wrong) {
    divergence().set_kernel(suspects_[wrong.index].kernel);
    divergence().mutable_nodes()->Assign(wrong.origins.begin(), wrong.origins.end());
    *divergence().mutable_output() = wrong.output;
    keeps_layouts_ = false;
    return Try(Phase::kIsolate, {wrong.origins});
  }

  Step OnIsolated(const std::optional<WrongPart>& wrong) {
    if (!wrong && !keeps_layouts_) {
      keeps_layouts_ = true;
      const auto& nodes = divergence().nodes();
      return Try(Phase::kIsolate, {Origins(nodes.begin(), nodes.end())});
    }
    if (wrong) *divergence().mutable_output() = wrong->output;
    return wrong && check_.check().shrinks() ? Shrink(wrong->origins) : Blame(0);
  }

  Step Shrink(Origins wrong) {
    smallest_ = std::move(wrong);
    return smallest_.size() > 1 ? Try(Phase::kShrink, WithOneNodeLess(smallest_))
                                : Try(Phase::kConfirm, {smallest_});
  }

  Step Blame(int optimization) {
    if (optimization == optimizations().size()) return Conclude("schedules");
    phase_ = Phase::kBlame;
    optimization_ = optimization;
    v1::JobSpec check = trial_;
    check.mutable_compile()->set_optimize_through(optimizations()[optimization]);
    return Step::Child(Label(), std::move(check));
  }

  Step Conclude(const std::string& optimization) {
    divergence().set_optimization(optimization);
    if (smallest_.empty()) return Step::End(result_);
    phase_ = Phase::kExport;
    return Step::Child(Label(), ExportModule(trial_));
  }

  v1::JobSpec check_;
  v1::JobResult result_;
  const std::vector<Suspect> suspects_;

  Phase phase_ = Phase::kLocate;
  v1::JobSpec trial_;  // The latest run or check of parts.
  bool keeps_layouts_ = true;
  Origins smallest_;      // The fewest nodes that are known to be wrong, once it shrinks.
  int optimization_ = 0;  // In kBlame.
};

}  // namespace

bool SeeksDivergence(const v1::JobSpec& spec, const v1::JobResult& result) {
  return spec.kind() == v1::JOB_KIND_CHECK && spec.has_compile() &&
         !spec.compile().has_dissection() && !spec.check().skips_divergence() &&
         !spec.check().keeps_fewest() && !result.has_first_divergence() &&
         result.no_divergence().empty() && !result.execution().check().has_step() &&
         std::ranges::any_of(result.execution().check().outputs(), MayDiverge);
}

std::unique_ptr<Workflow> MakeDivergenceSearch(v1::JobSpec check, const v1::JobResult& result,
                                               const v1::Manifest& manifest) {
  return std::make_unique<DivergenceSearch>(std::move(check), result, SuspectsIn(manifest));
}

}  // namespace tenon
