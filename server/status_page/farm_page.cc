#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text/job_words.h"
#include "base/text/units.h"
#include "server/status_page/job_parts.h"
#include "server/status_page/pages.h"

namespace tenon::status_page {
namespace {

constexpr int kQueueShown = 100;
constexpr int kRecentShown = 15;

// The two lists of a RunnerStatus are in one order.
Html WorkOf(const v1::RunnerStatus& runner, const v1::Device& device) {
  const auto& busy = runner.busy_devices();
  if (const int slot = static_cast<int>(std::ranges::find(busy, device.name()) - busy.begin());
      slot < std::min(busy.size(), runner.jobs_size())) {
    const std::string& job = runner.jobs(slot);
    return Join(
        {Badge("busy"), " ", job.empty() ? Html("with another group's job") : JobLink(job)});
  }
  return runner.unhealthy().empty() ? Badge("free")
                                    : Join({Badge("unhealthy"), " ", runner.unhealthy()});
}

Html Runners(const v1::ListRunnersResponse& fleet) {
  if (fleet.runners().empty()) {
    return Aside(Join({"No runner is attached. Start one with ",
                       Tag("code", {}, "tenon runner --server HOST:PORT"), "."}));
  }
  std::vector<Row> rows;
  for (const v1::RunnerStatus& runner : fleet.runners()) {
    for (const v1::Device& device : runner.devices()) {
      rows.push_back({runner.name(), device.name(), WorkOf(runner, device), Describe(device),
                      runner.isolation().empty() ? "none" : absl::StrJoin(runner.isolation(), ", "),
                      FormatPairs(runner.labels())});
    }
  }
  return Table({"Runner", "Device", "State", "Hardware", "Isolation", "Labels"}, rows);
}

Html Queue(const Backlog& backlog) {
  if (backlog.oldest.empty()) return Aside("Every job has ended.");
  std::vector<Row> rows;
  for (const v1::Job& job : backlog.oldest) {
    rows.push_back({JobLink(job.id()), ModelLink(job), NameOf(job.kind()), Badges(job),
                    FormatSpan(job.submit_time_ms(), 0), job.submitter(),
                    job.state() == v1::JOB_STATE_RUNNING && job.waiting().empty()
                        ? "on " + job.runner()
                        : WhyItWaits(job)});
  }
  Html table =
      Table({"Job", "Name", "Kind", "State", "Age", "By", "Where it is, or why it waits"}, rows);
  if (const int64_t more = backlog.count - std::ssize(rows); more > 0)
    table += Aside(Link("jobs?q=queued", absl::StrCat("And ", more, " newer ones.")));
  return table;
}

}  // namespace

absl::StatusOr<std::string> FarmPage(const JobView& store, const v1::ListRunnersResponse& fleet) {
  TENON_ASSIGN_OR_RETURN(const Backlog backlog, store.Unfinished(kQueueShown));
  v1::ListRequest newest;
  newest.set_limit(kRecentShown);
  TENON_ASSIGN_OR_RETURN(const std::vector<v1::Job> recent, store.List(newest));
  return Document(
      "Farm",
      Join({
          Section("runners", Counted(fleet.runners_size(), "runner"), Runners(fleet)),
          Section("queue", Counted(backlog.count, "job") + " in the queue", Queue(backlog)),
          Section("jobs", "The newest jobs",
                  Join({JobTable(recent), Aside(Link("jobs", "Search all jobs"))})),
      }),
      /*is_live=*/true);
}

}  // namespace tenon::status_page
