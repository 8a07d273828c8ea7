// A job's placement as a picture: a plan's own, or else the kernels and the copies of its artifact.

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "base/drawing/svg.h"
#include "base/formats/manifest.h"
#include "base/formats/tensor_proto.h"
#include "base/status.h"
#include "base/text/job_words.h"
#include "server/status_page/pages.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon::status_page {
namespace {

using v1::Instruction;
using Registers = google::protobuf::RepeatedField<uint32_t>;

constexpr size_t kMostBoxes = 2'000;
constexpr size_t kMostEdgesPerBox = 64;
constexpr uint64_t kMostBytes = 64 << 20;

// Follows values through one routine's registers, from each instruction to the next, as if nothing
// jumped. Weights are left out. A client may have written the manifest, so no index is trusted.
class Tracer {
 public:
  explicit Tracer(const v1::Manifest& manifest) : manifest_(manifest) {}

  drawing::Diagram Trace(const v1::Routine& routine) && {
    diagram_.title = "@" + routine.name();
    if (routine.name() == "main") {
      uint32_t place = 0;
      for (const v1::Port& port : manifest_.signature().inputs())
        sources_[place++] = {
            Add({port.name(), TypeText(port.type()), "An input", DeviceAt(port.device())}, {})};
    }
    for (const Instruction& instruction : routine.instructions()) Follow(instruction);
    return std::move(diagram_);
  }

 private:
  using Boxes = std::set<int>;

  void Follow(const Instruction& step) {
    const auto pass = [this](const auto& each) {
      sources_[each.result()] = SourcesOf(each.source());
    };
    const auto clear = [this](const auto& each) { sources_.erase(each.result()); };
    switch (step.kind_case()) {
      case Instruction::kLaunch:
        return Launch(step.launch());
      case Instruction::kCopy:
        return Copy(step.copy());
      case Instruction::kCall:
        return Call(step.call());
      case Instruction::kView:
        return pass(step.view());
      case Instruction::kMove:
        return pass(step.move());
      case Instruction::kReshape:
        return pass(step.reshape());
      case Instruction::kGetField:
        return pass(step.get_field());
      case Instruction::kMakeRecord:
        sources_[step.make_record().result()] = SourcesOf(step.make_record().fields());
        return;
      case Instruction::kLoadConstant:
        return clear(step.load_constant());
      case Instruction::kLoadSlot:
        return clear(step.load_slot());
      case Instruction::kAllocate:
        return clear(step.allocate());
      case Instruction::kAllocateByRule:
        return clear(step.allocate_by_rule());
      default:
        return;
    }
  }

  void Launch(const Instruction::Launch& launch) {
    if (std::cmp_greater_equal(launch.kernel(), manifest_.kernels_size())) return;
    const v1::Kernel& kernel = manifest_.kernels(static_cast<int>(launch.kernel()));
    const Registers& all = launch.arguments();
    const int inputs = static_cast<int>(std::min<int64_t>(kernel.input_count(), all.size()));
    const int box =
        Add({.label = KernelName(kernel.symbol()),
             .detail = inputs < kernel.parameters_size() ? TypeText(kernel.parameters(inputs)) : "",
             .tooltip = absl::StrJoin(launch.origins(), ", "),
             .device = DeviceAt(kernel.device())},
            SourcesOf(Registers(all.begin(), all.begin() + inputs)));
    for (int i = inputs; i < all.size(); ++i) sources_[all[i]] = {box};
  }

  void Copy(const Instruction::Copy& copy) {
    const std::string device = DeviceAt(copy.to_device());
    const int box = Add(
        {.label = "copy to " + device, .tooltip = copy.origin(), .device = device, .is_copy = true},
        SourcesOf(copy.source()));
    sources_[copy.result()] = {box};
  }

  void Call(const Instruction::Call& call) {
    const auto& routines = manifest_.program().routines();
    const bool is_named = call.has_routine() && std::cmp_less(call.routine(), routines.size());
    const int box = Add(
        {.label = is_named ? "@" + routines[static_cast<int>(call.routine())].name() : "a closure",
         .tooltip = call.origin()},
        SourcesOf(call.arguments()));
    if (!call.tail()) sources_[call.result()] = {box};
  }

  int Add(drawing::Box box, const Boxes& inputs) {
    box.inputs.assign(inputs.begin(), inputs.end());
    diagram_.boxes.push_back(std::move(box));
    return static_cast<int>(diagram_.boxes.size()) - 1;
  }

  Boxes SourcesOf(uint32_t place) const {
    const auto found = sources_.find(place);
    return found == sources_.end() ? Boxes() : found->second;
  }

  Boxes SourcesOf(const Registers& places) const {
    Boxes all;
    for (const uint32_t place : places) {
      if (all.size() < kMostEdgesPerBox) all.merge(SourcesOf(place));
    }
    while (all.size() > kMostEdgesPerBox) all.erase(all.begin());
    return all;
  }

  std::string DeviceAt(uint32_t index) const {
    return std::cmp_less(index, manifest_.devices_size())
               ? DeviceName(manifest_.devices(static_cast<int>(index)))
               : "";
  }

  const v1::Manifest& manifest_;
  drawing::Diagram diagram_;
  absl::flat_hash_map<uint32_t, Boxes> sources_;  // What each register's value comes from.
};

absl::Status TooLarge() {
  return absl::NotFoundError("the model is too large to draw here; use tenon plan --svg");
}

absl::StatusOr<std::string> Draw(const v1::Manifest& manifest) {
  std::vector<const v1::Routine*> drawn;
  size_t boxes = 0;
  for (const v1::Routine& routine : manifest.program().routines()) {
    if (routine.name() == "prepare") continue;
    drawn.push_back(&routine);
    boxes += 1 + (routine.name() == "main" ? manifest.signature().inputs_size() : 0);
    boxes += std::ranges::count_if(routine.instructions(), [](const Instruction& step) {
      return step.has_launch() || step.has_copy() || step.has_call();
    });
  }
  if (boxes > kMostBoxes) return TooLarge();
  std::vector<drawing::Diagram> diagrams;
  for (const v1::Routine* routine : drawn) diagrams.push_back(Tracer(manifest).Trace(*routine));
  return DrawSvg(diagrams);
}

absl::StatusOr<std::string> Fetch(BlobStore& blobs, const v1::BlobRef& blob,
                                  const std::string& group) {
  if (blob.size() > kMostBytes) return TooLarge();
  std::string bytes;
  const absl::Status status = blobs.Send(FromProto(blob), group, [&](std::string_view piece) {
    bytes += piece;
    return absl::OkStatus();
  });
  if (absl::IsNotFound(status)) return absl::NotFoundError("the server has evicted the model");
  TENON_RETURN_IF_ERROR(status);
  return bytes;
}

// A job that failed or is still running has no result, but may have been compiled.
absl::StatusOr<v1::BlobRef> ArtifactOf(const JobView& store, const v1::Job& job) {
  constexpr int kMostEvents = 10'000;
  if (job.result().has_compile()) return job.result().compile().artifact();
  TENON_ASSIGN_OR_RETURN(const v1::JobSpec spec, store.SpecOf(job.id()));
  if (spec.has_artifact()) return spec.artifact();
  TENON_ASSIGN_OR_RETURN(const EventPage page, store.Events(job.id(), 0, kMostEvents));
  const auto compiled = std::ranges::find_if(page.events, &v1::JobEvent::has_compiled);
  if (compiled == page.events.end()) return absl::NotFoundError("the model has not been compiled");
  return compiled->compiled().artifact();
}

}  // namespace

absl::StatusOr<std::string> PlacementOf(const JobView& store, BlobStore& blobs,
                                        const std::string& id) {
  TENON_ASSIGN_OR_RETURN(const v1::Job job, store.Get(id));
  if (const v1::PlanResult& plan = job.result().plan(); job.result().has_plan())
    return plan.has_drawing() ? Fetch(blobs, plan.drawing(), job.group()) : TooLarge();
  TENON_ASSIGN_OR_RETURN(const v1::BlobRef artifact, ArtifactOf(store, job));
  TENON_ASSIGN_OR_RETURN(const std::string bytes, Fetch(blobs, artifact, job.group()));
  TENON_ASSIGN_OR_RETURN(const v1::Manifest manifest, ParseManifest(bytes));
  return Draw(manifest);
}

}  // namespace tenon::status_page
