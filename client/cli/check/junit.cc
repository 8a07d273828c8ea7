// A suite for each target. What does not bear on the exit status is skipped.

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/text/markup.h"
#include "client/cli/check/report.h"

namespace tenon::cli {
namespace {

// CI systems follow a case by its name, so "?" must stay the stand-in for a control character. An
// attribute would read the two that are allowed as spaces.
std::string Escaped(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t'; }, '?');
  return absl::StrReplaceAll(Escape(text).xml, {{"\n", "&#10;"}, {"\t", "&#9;"}});
}

std::string ElementOf(const CaseResult& result) {
  if (result.status() == "passed") return "";
  if (!result.counts()) return "skipped";
  return result.status() == "failed" && !result.is_farm_fault() ? "failure" : "error";
}

}  // namespace

std::string JunitReport(const std::vector<CaseResult>& results) {
  std::map<std::string, std::vector<const CaseResult*>> suites;
  for (const CaseResult& result : results) suites[result.target].push_back(&result);
  std::string xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n";
  for (const auto& [target, cases] : suites) {
    std::map<std::string, int> counts;
    std::string body;
    for (const CaseResult* result : cases) {
      const std::string element = ElementOf(*result);
      ++counts[element];
      absl::StrAppendFormat(&body, R"(    <testcase classname="%s" name="%s" time="%.3f">)",
                            Escaped(target), Escaped(result->name), result->seconds);
      if (!element.empty()) {
        absl::StrAppendFormat(&body, R"(<%s message="%s">%s</%s>)", element,
                              Escaped(result->is_known() ? result->known_failure
                                                         : absl::StrJoin(result->causes(), "; ")),
                              Escaped(absl::StrCat(CaseText(*result), result->error.message())),
                              element);
      }
      body += "</testcase>\n";
    }
    absl::StrAppendFormat(&xml,
                          "  <testsuite name=\"%s\" tests=\"%d\" failures=\"%d\" errors=\"%d\" "
                          "skipped=\"%d\">\n%s  </testsuite>\n",
                          Escaped(target), cases.size(), counts["failure"], counts["error"],
                          counts["skipped"], body);
  }
  return xml + "</testsuites>\n";
}

}  // namespace tenon::cli
