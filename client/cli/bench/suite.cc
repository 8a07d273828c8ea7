#include "client/cli/bench/suite.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "absl/time/clock.h"
#include "base/formats/tensor_proto.h"
#include "base/formats/user_file.h"
#include "base/status.h"
#include "client/cli/bench/suite_report.h"
#include "client/cli/check/cases.h"
#include "client/cli/check/command.h"
#include "client/cli/check/result.h"
#include "client/cli/check/settings.h"
#include "client/cli/fan_out.h"
#include "client/cli/tensor_arguments.h"

namespace tenon::cli {
namespace {

struct Trial {
  const CheckCase* found;
  JobRequest request;
};

bool IsSuite(const Arguments& arguments) {
  std::error_code ignored;
  return arguments.models.size() > 1 || !arguments.baseline.empty() ||
         std::filesystem::is_directory(arguments.models[0], ignored);
}

// A case is timed on its first data set. That has sizes of its own, so a sweep of sizes does
// without.
absl::Status ReadTensors(const CheckCase& found, const Model& model, const Arguments& arguments,
                         JobRequest& request, Farm& farm) {
  TENON_ASSIGN_OR_RETURN(const std::vector<DataSet> data_sets,
                         DataSetsOf(found, arguments.input_files, arguments.expected_files));
  const DataSet& data = data_sets[0];
  if (!data.folder.empty() && !arguments.sweep.dimensions.empty()) return absl::OkStatus();
  TENON_ASSIGN_OR_RETURN(request.inputs,
                         ReadInputs(data.inputs, model, farm.PlanWithShapes(model, request)));
  if (request.skips_check) return absl::OkStatus();
  if (!data.folder.empty()) {
    TENON_RETURN_IF_ERROR(
        CheckIsWhole(data, model.inputs.size(), data.expected.empty() ? 0 : model.outputs.size()));
  }
  TENON_ASSIGN_OR_RETURN(request.expected, ReadExpected(data.expected, model));
  return absl::OkStatus();
}

absl::Status Perform(const Trial& trial, const Arguments& arguments, const MetaTable& meta,
                     Farm& farm, TimedCase& timed) {
  TENON_ASSIGN_OR_RETURN(const Model model, LoadModel(trial.found->model, meta));
  JobRequest request = trial.request;
  TENON_RETURN_IF_ERROR(ReadTensors(*trial.found, model, arguments, request, farm));
  TENON_RETURN_IF_ERROR(ChooseNodesToKeep(model, request, farm));
  TENON_ASSIGN_OR_RETURN(timed.job, farm.Submit(model, request));
  TENON_ASSIGN_OR_RETURN(timed.result, farm.Wait(timed.job));
  timed.artifact =
      model.manifest ? model.blobs.front().id : FromProto(timed.result.compile().artifact());
  if (request.baseline && timed.result.execution().has_bench() && !timed.result.has_baseline())
    return absl::UnimplementedError("this server compares with no baseline; upgrade it");
  return absl::OkStatus();
}

}  // namespace

bool TimesManyCases(const Arguments& arguments) {
  return IsSuite(arguments) || !arguments.sweep.empty() || arguments.csv ||
         !arguments.junit.empty();
}

absl::StatusOr<Report> TimeCases(const Arguments& arguments, Farm& farm) {
  if (arguments.request.detached || !arguments.trace.empty()) {
    return InputError(arguments.trace.empty() ? "--detach" : "--trace",
                      " is for one job, so it takes one model's file, and no list");
  }
  TENON_ASSIGN_OR_RETURN(const std::vector<CheckCase> found, FindCheckCases(arguments.models));
  std::vector<std::string> models = arguments.models;
  models.push_back(arguments.against);
  TENON_ASSIGN_OR_RETURN(const MetaTable meta, ReadMeta(arguments.meta, models));
  std::map<CaseKey, EarlierTiming> earlier;
  if (!arguments.baseline.empty()) {
    TENON_ASSIGN_OR_RETURN(earlier, ReadTimings(arguments.baseline));
  }
  if (!arguments.junit.empty()) TENON_RETURN_IF_ERROR(CheckWritable(arguments.junit));
  JobRequest shared = arguments.request;
  shared.kind = JobKind::kBench;
  shared.keeps_artifact = true;
  if (!arguments.against.empty()) {
    TENON_ASSIGN_OR_RETURN(shared.against, LoadModel(arguments.against, meta));
  }
  TENON_ASSIGN_OR_RETURN(const std::vector<Variant> variants, arguments.sweep.Variants(shared));

  std::vector<Trial> trials;
  std::vector<TimedCase> cases;
  for (const CheckCase& each : found) {
    for (const Variant& variant : variants) {
      JobRequest& request = trials.emplace_back(&each, variant.request).request;
      TimedCase& timed = cases.emplace_back(each.name, variant.target, variant.settings);
      const absl::StatusOr<std::string> known = ApplySettings(each.folder, timed.target, request);
      timed.error = known.status();
      timed.known_failure = known.value_or("");
      timed.options = request.compile;
      if (earlier.contains(timed.key())) request.baseline = earlier.at(timed.key());
      timed.is_new = !arguments.baseline.empty() && !request.baseline;
    }
  }
  if (cases.size() == 1) farm.progress().Begin(cases[0].name);
  const bool has_deadline = std::ranges::any_of(
      trials, [](const Trial& trial) { return trial.request.timeout != absl::ZeroDuration(); });
  const auto perform = [&](size_t i) {
    const absl::Time start = absl::Now();
    if (cases[i].error.ok()) cases[i].error = Perform(trials[i], arguments, meta, farm, cases[i]);
    cases[i].seconds = absl::ToDoubleSeconds(absl::Now() - start);
  };
  FanOut(cases.size(), has_deadline, arguments, farm, perform, [&](size_t i) {
    NoticeError(NameWith(cases[i].name, cases[i].settings), cases[i].error, farm);
  });

  if (!arguments.junit.empty())
    TENON_RETURN_IF_ERROR(WriteFile(arguments.junit, TimedSuiteJunit(cases)));
  Report report = TimedSuiteReport(cases, arguments.sweep.empty() ? "cases" : "results");
  if (arguments.csv) report.text = TimedSuiteCsv(cases);
  return report;
}

}  // namespace tenon::cli
