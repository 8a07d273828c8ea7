#include "client/cli/check/report.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/formats/user_file.h"
#include "base/text/job_words.h"
#include "base/text/units.h"
#include "client/cli/check/inquiry_report.h"
#include "client/cli/json.h"
#include "client/cli/junit.h"
#include "client/cli/table.h"

namespace tenon::cli {
namespace {

constexpr size_t kNamedCases = 3;

std::string DescribeHistogram(const v1::OutputCheck& output) {
  std::vector<std::string> bins;
  for (int bin = 0; bin < output.histogram_size(); ++bin) {
    if (output.histogram(bin) > 0)
      bins.push_back(absl::StrCat(output.histogram(bin), " ", NameOfBin(output, bin)));
  }
  return absl::StrJoin(bins, ", ");
}

std::string OutputText(const v1::OutputCheck& output) {
  if (output.passed())
    return VerdictOf(output).empty()
               ? ""
               : absl::StrCat("\n  ", output.name(), ": ", DescribeVerdict(output));
  std::string text = absl::StrCat("\n  ", output.name(), ": ", DescribeMismatch(output));
  for (int i = 1; i < output.worst_elements_size(); ++i)
    absl::StrAppend(&text, "\n    the next, ", Describe(output.worst_elements(i)));
  if (!output.histogram().empty() && !output.is_vacuous())
    absl::StrAppendFormat(&text, "\n    errors as shares of %.3g: %s", output.max_abs_expected(),
                          DescribeHistogram(output));
  if (!VerdictOf(output).empty()) absl::StrAppend(&text, "\n    ", DescribeVerdict(output));
  return text;
}

std::string DivergenceText(const v1::Divergence& divergence, const std::string& folder) {
  std::string text =
      absl::StrCat("\n  first divergence: the kernel ", divergence.kernel(), ", of ",
                   absl::StrJoin(divergence.nodes(), ", "), "\n    for its own inputs, ",
                   DescribeMismatch(divergence.output()),
                   "\n    the error comes with: ", divergence.optimization());
  if (divergence.output().verdict() == v1::OutputCheck::VERDICT_INCONCLUSIVE)
    absl::StrAppend(&text, "\n    ", DescribeVerdict(divergence.output()));
  if (!folder.empty())
    absl::StrAppend(&text, "\n    shrunk to ", absl::StrJoin(divergence.shrunk().nodes(), ", "),
                    ": run ", folder, "/replay.sh");
  return text;
}

Json OutputJson(const v1::OutputCheck& output) {
  Json json = TensorJson(output.name(), output.type());
  json.update({{"passed", output.passed()},
               {"mismatches", output.mismatches()},
               {"max_abs_error", output.max_abs_error()},
               {"max_abs_expected", output.max_abs_expected()},
               {"rtol", output.rtol()},
               {"atol", output.atol()},
               {"histogram", ArrayOf(output.histogram())}});
  for (const v1::ElementError& element : output.worst_elements()) {
    json["worst"].push_back({{"index", ArrayOf(element.index())},
                             {"found", element.found()},
                             {"expected", element.expected()}});
  }
  if (!VerdictOf(output).empty()) {
    json.update({{"verdict", VerdictOf(output)},
                 {"plain_error", output.plain_error()},
                 {"relative_error", output.relative_error()},
                 {"explanation", DescribeVerdict(output)}});
  }
  if (output.gain() != 0) json["gain"] = output.gain();
  if (output.offset() != 0) json["offset"] = output.offset();
  if (!output.passed()) json["message"] = DescribeMismatch(output);
  return json;
}

Json DivergenceJson(const v1::Divergence& divergence, const std::string& folder) {
  Json json = {{"kernel", divergence.kernel()},
               {"nodes", ArrayOf(divergence.nodes())},
               {"optimization", divergence.optimization()},
               {"output", OutputJson(divergence.output())}};
  if (!folder.empty())
    json["shrunk"] = {{"nodes", ArrayOf(divergence.shrunk().nodes())}, {"folder", folder}};
  return json;
}

Json CaseJson(const CaseResult& result) {
  Json json = {
      {"name", result.name},
      {"target", result.target},
      {"status", result.status()},
      {"max_abs_error", result.outputs.empty() ? Json() : Json(result.max_abs_error())},
      {"first_divergence",
       result.divergence ? DivergenceJson(*result.divergence, result.shrunk_folder) : Json()},
      {"emulated", result.emulated},
      {"seconds", result.seconds},
      {"outputs", Json::array()}};
  for (const auto& output : result.outputs) json["outputs"].push_back(OutputJson(output));
  if (result.last) json["compared_with"] = ComparedWith(*result.last);
  if (result.last && result.last->has_step())
    json[result.last->passed() ? "steps" : "differing_step"] = result.last->step();
  if (!result.unchecked.empty()) json["unchecked"] = result.unchecked;
  for (const auto& [field, text] : {std::pair("job", result.job),
                                    {"message", std::string(result.error.message())},
                                    {"known_failure", result.known_failure},
                                    {"change", result.change()}}) {
    if (!text.empty()) json[field] = text;
  }
  AddInquiryJson(result, json);
  return json;
}

struct Cause {
  std::string text;
  std::string status;
  std::string change;
  std::set<std::string> cases;  // One model counts once, on any number of targets.
};

// The new come first, and then those with the most cases.
std::vector<Cause> GroupByCause(const std::vector<CaseResult>& results) {
  std::map<std::pair<std::string, std::string>, Cause> groups;
  for (const CaseResult& result : results) {
    if (result.is_known()) continue;
    for (const std::string& text : result.causes())
      groups.try_emplace({result.change(), text}, text, result.status(), result.change())
          .first->second.cases.insert(result.name);
  }
  std::vector<Cause> causes;
  causes.reserve(groups.size());
  for (auto& [key, cause] : groups) causes.push_back(std::move(cause));
  std::ranges::stable_sort(causes, {}, [](const Cause& cause) {
    return std::pair(cause.change == "unchanged", -std::ssize(cause.cases));
  });
  return causes;
}

std::string Some(const std::set<std::string>& names) {
  const std::vector<std::string> first(
      names.begin(),
      std::next(names.begin(), static_cast<int64_t>(std::min(names.size(), kNamedCases))));
  return absl::StrCat(absl::StrJoin(first, ", "), names.size() > kNamedCases ? ", ..." : "");
}

}  // namespace

Report MismatchReport(const v1::CheckResult& check) {
  std::string text;
  Json json = Json::array();
  for (const v1::OutputCheck& output : check.outputs()) {
    text += OutputText(output);
    json.push_back(OutputJson(output));
  }
  return {text + "\n", Dump(json), ExitStatus::kAnswerIsNo};
}

std::string CaseText(const CaseResult& result) {
  std::string text = absl::StrFormat("%-11s  %s", result.status(), result.name);
  if (!result.target.empty() && result.target != "llvm")
    absl::StrAppend(&text, "  [", result.target, "]");
  if (!result.outputs.empty()) {
    absl::StrAppendFormat(&text, "  (max abs error %.3g)", result.max_abs_error());
    if (result.last) absl::StrAppend(&text, "  (against ", NameOfExpected(*result.last), ")");
  }
  if (result.emulated) text += "  (on an emulated GPU)";
  if (!result.change().empty()) absl::StrAppend(&text, "  (", result.change(), ")");
  if (!result.known_failure.empty() && !result.is_farm_fault())
    absl::StrAppend(&text, result.status() == "passed" ? "  (no longer fails: " : "  (known: ",
                    result.known_failure, ")");
  if (result.last && result.last->has_step())
    absl::StrAppend(&text, "\n  ", DescribeSteps(*result.last));
  for (const v1::OutputCheck& output : result.outputs) text += OutputText(output);
  if (!result.unchecked.empty())
    absl::StrAppend(&text, "\n  not compared, since nothing is expected of them: ",
                    absl::StrJoin(result.unchecked, ", "));
  if (result.divergence) text += DivergenceText(*result.divergence, result.shrunk_folder);
  if (!result.no_divergence.empty())
    absl::StrAppend(&text, "\n  no first divergence: ", result.no_divergence);
  return text + InquiryText(result) + "\n";
}

Report CheckReport(const std::vector<CaseResult>& results) {
  std::map<std::string, int> counts;
  Json cases = Json::array();
  ExitStatus worst_error = ExitStatus::kDone;
  bool differs = false;
  for (const CaseResult& result : results) {
    ++counts[result.status()];
    ++counts[result.is_known() ? "known" : result.change()];
    cases.push_back(CaseJson(result));
    differs = differs || (result.counts() && result.status() == "failed");
    if (result.counts() && !result.error.ok())
      worst_error = std::max(worst_error, ExitStatusOf(result.error));
  }
  Json json;
  for (const char* status : {"passed", "failed", "unsupported", "error"})
    json[status] = counts[status];
  json["cases"] = std::move(cases);
  json["known"] = counts["known"];
  json["causes"] = Json::array();
  Table rows = {{"CASES", "STATUS", "CAUSE", "SUCH AS"}};
  int new_causes = 0;
  for (const auto& [text, status, change, names] : GroupByCause(results)) {
    json["causes"].push_back({{"cause", text}, {"status", status}, {"cases", names}});
    if (!change.empty()) json["causes"].back()["change"] = change;
    new_causes += change == "new" ? 1 : 0;
    rows.push_back({absl::StrCat(names.size()),
                    change.empty() ? status : absl::StrCat(status, ", ", change), text,
                    Some(names)});
  }

  std::string text =
      results.size() > 1 && rows.size() > 1 ? absl::StrCat("\n", FormatTable(rows), "\n") : "";
  if (!results.empty() && results[0].before) {
    for (const char* change : {"new", "fixed", "unchanged"}) json[change] = counts[change];
    absl::StrAppend(&text, "since the baseline: ", counts["new"], " new, with ",
                    Counted(new_causes, "cause"), "; ", counts["fixed"], " fixed; ",
                    counts["unchanged"], " unchanged\n");
  }
  absl::StrAppend(&text, counts["passed"], " passed, ", counts["failed"], " failed, ",
                  counts["unsupported"], " unsupported, ", Counted(counts["error"], "error"),
                  counts["known"] > 0 ? absl::StrCat("; ", counts["known"], " known") : "", "\n");
  // A night that the farm cut short is no answer, whatever its other cases gave.
  const bool is_no = differs && worst_error != ExitStatus::kFarmFault;
  return {text, Dump(json), is_no ? ExitStatus::kAnswerIsNo : worst_error};
}

// What does not bear on the exit status is skipped.
std::string JunitReport(const std::vector<CaseResult>& results) {
  std::vector<JunitCase> cases;
  for (const CaseResult& result : results) {
    JunitCase& each = cases.emplace_back(result.target, result.name, result.seconds);
    if (result.status() == "passed") continue;
    const bool is_failure = result.status() == "failed" && !result.is_farm_fault();
    each.element = !result.counts() ? "skipped" : (is_failure ? "failure" : "error");
    each.message = result.is_known() ? result.known_failure : absl::StrJoin(result.causes(), "; ");
    each.details = absl::StrCat(CaseText(result), result.error.message());
  }
  return JunitOf(cases);
}

std::string CheckCsv(const std::vector<CaseResult>& results) {
  std::vector<Json> rows;
  for (const CaseResult& result : results) rows.push_back(CaseJson(result));
  return FormatCsv(rows, {"name", "target", "status", "change", "max_abs_error", "worst_layer",
                          "seconds", "job", "message"});
}

absl::StatusOr<Baseline> ReadBaseline(const std::string& path) {
  TENON_ASSIGN_OR_RETURN(const MappedFile file, OpenUserFile(path));
  Baseline baseline;
  try {
    const Json report = Json::parse(file.bytes());
    for (const Json& each : report.at("cases"))
      baseline[{each.at("name"), each.at("target")}] = each.at("status");
  } catch (const Json::exception& error) {
    return InputError(path, " is no report of `tenon check --json`: ", ReasonOf(error));
  }
  return baseline;
}

}  // namespace tenon::cli
