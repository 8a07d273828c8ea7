#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text/job_words.h"
#include "base/text/units.h"
#include "server/status_page/job_parts.h"
#include "server/status_page/pages.h"

namespace tenon::status_page {
namespace {

constexpr size_t kJobsShown = 100;
// A search reads records in short steps, between which the store serves others, and stops after so
// many.
constexpr uint32_t kRecordsPerStep = 500;
constexpr int kMostSteps = 40;

bool Matches(const v1::Job& job, const std::vector<std::string_view>& words) {
  const std::string text =
      absl::StrCat(job.id(), " ", job.name(), " ", NameOf(job.kind()), " ", NameOf(job.state()),
                   job.differs() ? " differs " : " ", job.runner(), " ", job.submitter(), " ",
                   FormatPairs(job.tags()));
  return std::ranges::all_of(
      words, [&](std::string_view word) { return absl::StrContainsIgnoreCase(text, word); });
}

struct Found {
  std::vector<v1::Job> jobs;
  std::string last_read;  // Empty if there is no older one.
};

absl::StatusOr<Found> Search(const JobView& store, const std::string& query,
                             const std::string& before) {
  const std::vector<std::string_view> words = absl::StrSplit(query, ' ', absl::SkipEmpty());
  Found found{.last_read = before};
  v1::ListRequest request;
  request.set_limit(kRecordsPerStep);
  for (int step = 0; step < kMostSteps; ++step) {
    request.set_before(found.last_read);
    TENON_ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, store.List(request));
    for (const v1::Job& job : jobs) {
      if (found.jobs.size() == kJobsShown) return found;
      found.last_read = job.id();
      if (Matches(job, words)) found.jobs.push_back(job);
    }
    if (jobs.size() < kRecordsPerStep) return Found{std::move(found.jobs)};
  }
  return found;
}

}  // namespace

absl::StatusOr<std::string> JobsPage(const JobView& store, const std::string& query,
                                     const std::string& before) {
  TENON_ASSIGN_OR_RETURN(const Found found, Search(store, query, before));
  const Html box = Tag("input",
                       {{"type", "search"},
                        {"name", "q"},
                        {"value", query},
                        {"aria-label", "Words to find"},
                        {"placeholder", "A name, id, kind, state, runner, submitter or KEY=VALUE"}},
                       {});
  Html body = Join({Tag("form", {{"action", "jobs"}}, Join({box, Tag("button", {}, "Search")})),
                    JobTable(found.jobs)});
  if (!found.last_read.empty()) {
    body +=
        Aside(Link(absl::StrCat("jobs?q=", InQuery(query), "&before=", InQuery(found.last_read)),
                   "Look among older jobs"));
  }
  return Document("Jobs", Section("jobs", "Jobs", body));
}

}  // namespace tenon::status_page
