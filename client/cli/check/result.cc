#include "client/cli/check/result.h"

#include <algorithm>
#include <regex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text/job_words.h"

namespace tenon::cli {
namespace {

constexpr size_t kMaxCauseBytes = 300;

// The first line of an error, less what is the case's own: its files, names, shapes and numbers.
std::string Generalized(std::string_view message) {
  const std::regex own(
      R"(\S*[/.]\w+(:\d+)*: | node "[^"]*"|(input|output) "[^"]*": | ?\[[^\]]*\]|runner \S+: )");
  const std::string line(message.substr(0, std::min(message.find('\n'), kMaxCauseBytes)));
  return std::regex_replace(std::regex_replace(line, own, ""), std::regex(R"(\b\d+\b)"), "N");
}

std::vector<std::string> CausesOf(const absl::Status& error) {
  const std::vector<std::string_view> lines = absl::StrSplit(error.message(), '\n');
  if (!lines[0].ends_with("operators that are not supported:"))
    return {Generalized(error.message())};
  std::vector<std::string> operators;
  for (size_t i = 1; i < lines.size(); ++i) {
    if (lines[i].starts_with("  "))
      operators.push_back(
          absl::StrCat("the operator ", lines[i].substr(2, lines[i].find(':') - 2)));
  }
  return operators;
}

std::string CauseOf(const v1::OutputCheck& output) {
  switch (output.verdict()) {
    case v1::OutputCheck::VERDICT_ROUNDING:
    case v1::OutputCheck::VERDICT_TIE:
      return "a tolerance that is tighter than rounding";
    case v1::OutputCheck::VERDICT_SUSPECT_EXPECTED:
      return "an expected file that the float64 reference contradicts, or a fault of the importer";
    case v1::OutputCheck::VERDICT_INCONCLUSIVE:
      return output.is_vacuous() ? "inconclusive: outputs that are NaN or infinite"
                                 : "inconclusive: rounding or overflow that could hide a fault";
    default:
      return "a difference that is not located";
  }
}

}  // namespace

// A difference in one data set stands, whatever became of the next.
std::string CaseResult::status() const {
  if (!std::ranges::all_of(outputs, &v1::OutputCheck::passed)) return "failed";
  if (error.ok()) return "passed";
  return absl::IsUnimplemented(error) ? "unsupported" : "error";
}

bool CaseResult::is_farm_fault() const { return !error.ok() && !IsInputFault(error); }

std::string CaseResult::change() const {
  if (!before) return "";
  if (status() == "passed") return before->empty() || before == "passed" ? "" : "fixed";
  return before == status() && !is_farm_fault() ? "unchanged" : "new";
}

std::vector<std::string> CaseResult::causes() const {
  if (status() == "passed") return {};
  if (status() != "failed") return CausesOf(error);
  if (last && last->has_step()) return {"a step that differs from the model without state"};
  if (last && last->against_model()) return {"a difference from the other model"};
  if (divergence && divergence->output().verdict() != v1::OutputCheck::VERDICT_INCONCLUSIVE)
    return {absl::StrCat(divergence->optimization(), ", in kernels of ",
                         KernelName(divergence->kernel()))};
  return {CauseOf(*std::ranges::find(outputs, false, &v1::OutputCheck::passed))};
}

double CaseResult::max_abs_error() const {
  double largest = 0;
  for (const v1::OutputCheck& output : outputs) largest = std::max(largest, output.max_abs_error());
  return largest;
}

}  // namespace tenon::cli
