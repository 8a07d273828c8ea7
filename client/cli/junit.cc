#include "client/cli/junit.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/text/markup.h"

namespace tenon::cli {
namespace {

// CI systems follow a case by its name, so "?" must stay the stand-in for a control character. An
// attribute would read the two that are allowed as spaces.
std::string Escaped(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t'; }, '?');
  return absl::StrReplaceAll(Escape(text).xml, {{"\n", "&#10;"}, {"\t", "&#9;"}});
}

}  // namespace

std::string JunitOf(const std::vector<JunitCase>& all) {
  std::map<std::string, std::vector<const JunitCase*>> suites;
  for (const JunitCase& each : all) suites[each.target].push_back(&each);
  std::string xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n";
  for (const auto& [target, cases] : suites) {
    std::map<std::string, int> counts;
    std::string body;
    for (const JunitCase* result : cases) {
      const std::string& element = result->element;
      ++counts[element];
      absl::StrAppendFormat(&body, R"(    <testcase classname="%s" name="%s" time="%.3f">)",
                            Escaped(target), Escaped(result->name), result->seconds);
      if (!element.empty()) {
        absl::StrAppendFormat(&body, R"(<%s message="%s">%s</%s>)", element,
                              Escaped(result->message), Escaped(result->details), element);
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
