#include "client/cli/check/divergence.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>

#include "absl/strings/str_replace.h"
#include "base/formats/manifest.h"
#include "base/formats/tensor_file.h"
#include "base/formats/tensor_proto.h"
#include "base/status.h"
#include "base/system/file.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon::cli {
namespace {

using Origins = std::vector<std::string>;

// Of an input that may have decided a shape.
constexpr size_t kMaxBoundBytes = 512;

// See CompileSpec.optimize_through.
constexpr const char* kOptimizations[] = {"none", "simplify", "fold_scales", "choose_layouts",
                                          "fuse"};

struct Launch {
  std::string kernel;
  Origins origins;
};

std::vector<Launch> LaunchesOf(const v1::Manifest& manifest, std::string_view routine_name) {
  std::vector<Launch> launches;
  for (const v1::Routine& routine : manifest.program().routines()) {
    for (const v1::Instruction& step : routine.instructions()) {
      if (routine.name() != routine_name || !step.has_launch()) continue;
      const std::set<std::string> origins(step.launch().origins().begin(),
                                          step.launch().origins().end());
      launches.push_back({manifest.kernels(static_cast<int>(step.launch().kernel())).symbol(),
                          {origins.begin(), origins.end()}});
    }
  }
  return launches;
}

// A launch's own origins, and those whose weights were folded into theirs.
Origins WithFolded(const Origins& own, const std::vector<Launch>& preparing) {
  std::set<std::string> all(own.begin(), own.end());
  for (const Launch& step : preparing) {
    if (std::ranges::find_first_of(step.origins, own) != step.origins.end())
      all.insert(step.origins.begin(), step.origins.end());
  }
  return {all.begin(), all.end()};
}

// The parts to try, in order. A launch that only readies another's operand, such as its padding,
// has none of its own. One that took in another node's weights has two, since that node brings the
// rest of its work along, and may change the kernel.
std::vector<Launch> SuspectsIn(const v1::Manifest& manifest) {
  const std::vector<Launch> all = LaunchesOf(manifest, "main");
  const std::vector<Launch> preparing = LaunchesOf(manifest, "prepare");
  std::vector<Launch> suspects;
  for (const Launch& launch : all) {
    const auto covers = [&](const Launch& other) {
      return (other.origins.size() > launch.origins.size() || &other > &launch) &&
             std::ranges::includes(other.origins, launch.origins);
    };
    if (std::ranges::any_of(all, covers)) continue;
    suspects.push_back(launch);
    if (Origins wider = WithFolded(launch.origins, preparing); wider != launch.origins)
      suspects.push_back({launch.kernel, std::move(wider)});
  }
  return suspects;
}

// A check of some parts, and the first of them that failed it.
struct Trial {
  v1::JobSpec spec;
  std::optional<size_t> culprit;
  Origins origins;
  v1::OutputCheck output;
};

class Investigation {
 public:
  Investigation(Farm& farm, v1::JobSpec check, const v1::TargetMap& targets)
      : farm_(farm), whole_(std::move(check)) {
    *whole_.mutable_compile()->mutable_targets() = targets;
    whole_.mutable_compile()->mutable_placement()->clear_pins();  // A part may lack what one names.
    whole_.clear_check();
  }

  absl::StatusOr<Trial> Try(const std::vector<Origins>& parts, bool absorbs = false) {
    v1::JobSpec spec = whole_;
    v1::Dissection& dissection = *spec.mutable_compile()->mutable_dissection();
    for (const Origins& part : parts)
      dissection.add_parts()->mutable_origins()->Assign(part.begin(), part.end());
    dissection.set_absorbs(absorbs);
    dissection.set_keeps_layouts(keeps_layouts_);
    dissection.set_gives_inputs(true);
    spec.set_kind(v1::JOB_KIND_RUN);
    spec.set_generates_inputs(true);
    TENON_ASSIGN_OR_RETURN(const v1::JobResult captured, Do(spec));

    dissection.set_gives_inputs(false);
    spec.set_kind(v1::JOB_KIND_CHECK);
    BindModelInputs(*spec.mutable_compile());
    *spec.mutable_inputs() = captured.execution().outputs();
    return Check(std::move(spec));
  }

  // One part that has failed, with no transposes around it if it fails so too.
  absl::StatusOr<Trial> Isolate(const Origins& part) {
    keeps_layouts_ = false;
    TENON_ASSIGN_OR_RETURN(Trial plain, Try({part}));
    keeps_layouts_ = !plain.culprit;
    return keeps_layouts_ ? Try({part}) : std::move(plain);
  }

  // Drops one operator after another, while the rest still fail.
  absl::StatusOr<Trial> Shrink(Trial trial) {
    while (trial.origins.size() > 1) {
      std::vector<Origins> smaller(trial.origins.size(), trial.origins);
      for (int64_t i = 0; i < std::ssize(smaller); ++i) smaller[i].erase(smaller[i].begin() + i);
      TENON_ASSIGN_OR_RETURN(const Trial next, Try(smaller));
      if (!next.culprit) break;
      trial = next;
    }
    return Try({trial.origins});
  }

  absl::StatusOr<std::string> FirstWrongOptimization(v1::JobSpec spec) {
    for (const char* through : kOptimizations) {
      spec.mutable_compile()->set_optimize_through(through);
      TENON_ASSIGN_OR_RETURN(const Trial trial, Check(spec));
      if (trial.culprit) return through;
    }
    return "schedules";
  }

  absl::Status Save(v1::JobSpec spec, const std::string& folder) {
    TENON_ASSIGN_OR_RETURN(const Client* client, farm_.client());
    TENON_ASSIGN_OR_RETURN(std::vector<NamedTensor> inputs, client->FetchTensors(spec.inputs()));
    spec.clear_inputs();
    spec.set_kind(v1::JOB_KIND_PLAN);
    spec.mutable_plan()->set_form(v1::PlanSettings::FORM_GRAPH_TEXT);
    TENON_ASSIGN_OR_RETURN(const v1::JobResult planned, Do(spec));
    TENON_ASSIGN_OR_RETURN(const std::string module,
                           client->FetchBlob(FromProto(planned.plan().module())));

    TENON_RETURN_IF_ERROR(MakeFolders(folder));
    TENON_RETURN_IF_ERROR(WriteFile(folder + "/model.rly", module));
    TENON_RETURN_IF_ERROR(WriteTensorFile(folder + "/inputs.safetensors", inputs));
    TENON_RETURN_IF_ERROR(WriteFile(folder + "/replay.sh", ReplayScript()));
    std::error_code ignored;
    std::filesystem::permissions(folder + "/replay.sh", std::filesystem::perms::owner_exec,
                                 std::filesystem::perm_options::add, ignored);
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<v1::JobResult> Do(const v1::JobSpec& spec) {
    TENON_ASSIGN_OR_RETURN(const std::string job, farm_.Submit(spec));
    return farm_.Wait(job);
  }

  absl::StatusOr<Trial> Check(v1::JobSpec spec) {
    TENON_ASSIGN_OR_RETURN(const v1::JobResult result, Do(spec));
    const auto& outputs = result.execution().check().outputs();
    // A part that is surely wrong comes before one that is in doubt. One of NaNs shows nothing.
    auto wrong = std::ranges::find_if(outputs, [](const v1::OutputCheck& output) {
      return !output.passed() && output.verdict() != v1::OutputCheck::VERDICT_INCONCLUSIVE;
    });
    if (wrong == outputs.end()) wrong = std::ranges::find_if(outputs, MayDiverge);
    if (wrong == outputs.end()) return Trial{std::move(spec)};
    const int part = std::stoi(wrong->name().substr(std::strlen("part")));
    const auto& origins = result.compile().parts(part).origins();
    return Trial{std::move(spec), part, {origins.begin(), origins.end()}, *wrong};
  }

  // The server does this for the inputs of a job, which are now those of the parts.
  void BindModelInputs(v1::CompileSpec& spec) const {
    spec.clear_inputs();
    for (const v1::NamedTensor& input : whole_.inputs()) {
      v1::InputBinding& binding = *spec.add_inputs();
      binding.set_name(input.name());
      *binding.mutable_type() = input.tensor().type();
      if (!input.tensor().has_blob() && input.tensor().data().size() <= kMaxBoundBytes)
        binding.set_data(input.tensor().data());
    }
    spec.mutable_inputs()->MergeFrom(whole_.compile().inputs());
  }

  std::string ReplayScript() const {
    std::string command = "tenon check model.rly --input inputs.safetensors";
    const auto add = [&](std::string_view flag, const std::string& value) {
      if (!value.empty())
        absl::StrAppend(&command, " ", flag, " '", absl::StrReplaceAll(value, {{"'", "'\\''"}}),
                        "'");
    };
    const v1::TargetMap& targets = whole_.compile().targets();
    for (const std::string& target : targets.targets()) add("--target", target);
    add("--host", targets.host());
    add("--default-device", targets.default_device());
    add("--precision", whole_.compile().precision());
    return absl::StrCat("#!/bin/sh\ncd \"$(dirname \"$0\")\" && exec ", command,
                        whole_.emulate() ? " --emulate" : "", " \"$@\"\n");
  }

  Farm& farm_;
  v1::JobSpec whole_;
  bool keeps_layouts_ = true;
};

}  // namespace

bool MayDiverge(const v1::OutputCheck& output) {
  return output.verdict() == v1::OutputCheck::VERDICT_DIFFERENCE ||
         (output.verdict() == v1::OutputCheck::VERDICT_INCONCLUSIVE && !output.is_vacuous());
}

absl::StatusOr<Divergence> FindDivergence(Farm& farm, const v1::JobSpec& check,
                                          const v1::CompileResult& compiled,
                                          const std::string& folder) {
  TENON_ASSIGN_OR_RETURN(const Client* client, farm.client());
  TENON_ASSIGN_OR_RETURN(const std::string bytes,
                         client->FetchBlob(FromProto(compiled.artifact())));
  TENON_ASSIGN_OR_RETURN(const v1::Manifest manifest, ParseManifest(bytes));
  const std::vector<Launch> launches = SuspectsIn(manifest);
  std::vector<Origins> parts(launches.size());
  std::ranges::transform(launches, parts.begin(), &Launch::origins);

  Investigation investigation(farm, check, compiled.targets());
  TENON_ASSIGN_OR_RETURN(const Trial first, investigation.Try(parts, /*absorbs=*/true));
  if (!first.culprit)
    return absl::NotFoundError(
        "each kernel outside branches and loops is right for its own inputs");
  TENON_ASSIGN_OR_RETURN(Trial alone, investigation.Isolate(first.origins));
  Divergence divergence{.kernel = launches[*first.culprit].kernel,
                        .nodes = first.origins,
                        .output = alone.culprit ? alone.output : first.output};
  if (!folder.empty() && alone.culprit) {
    TENON_ASSIGN_OR_RETURN(alone, investigation.Shrink(alone));
  }
  TENON_ASSIGN_OR_RETURN(divergence.optimization, investigation.FirstWrongOptimization(alone.spec));
  if (folder.empty() || !alone.culprit) return divergence;
  TENON_RETURN_IF_ERROR(investigation.Save(alone.spec, folder));
  divergence.smallest = alone.origins;
  divergence.folder = folder;
  return divergence;
}

}  // namespace tenon::cli
