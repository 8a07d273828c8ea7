#include "server/http/metrics.h"

#include <map>

#include "base/text/job_words.h"
#include "server/scheduler/scheduler.h"

namespace tenon {

std::string Metrics(Scheduler& scheduler, const BlobStore& blobs) {
  std::string text;
  std::string name;
  const auto declare = [&](std::string_view metric, std::string_view help) {
    name = absl::StrCat("tenon_", metric);
    absl::StrAppend(&text, "# HELP ", name, " ", help, "\n# TYPE ", name,
                    name.ends_with("_total") ? " counter\n" : " gauge\n");
  };
  const auto add = [&](int64_t value, std::string_view state = "") {
    absl::StrAppend(&text, name, state.empty() ? "" : absl::StrCat("{state=\"", state, "\"}"), " ",
                    value, "\n");
  };
  Scheduler::Counts counts = scheduler.Count();
  const auto add_jobs = [&](std::initializer_list<v1::JobState> states) {
    for (const v1::JobState state : states) add(counts.jobs[state], NameOf(state));
  };
  declare("jobs", "The jobs that this server holds.");
  add_jobs({v1::JOB_STATE_QUEUED, v1::JOB_STATE_COMPILING, v1::JOB_STATE_RUNNING});
  declare("jobs_ended_total", "The jobs that have ended on this server.");
  add_jobs({v1::JOB_STATE_DONE, v1::JOB_STATE_FAILED, v1::JOB_STATE_CANCELLED});
  declare("jobs_accepted_total", "The jobs that this server has accepted.");
  add(counts.accepted);
  declare("retries_total", "The attempts that were made again after a fault of the farm.");
  add(counts.retried);

  std::map<std::string, int64_t> devices = {{"free", 0}, {"busy", 0}, {"unhealthy", 0}};
  const v1::ListRunnersResponse fleet = scheduler.ListRunners(/*with_peers=*/false);
  for (const v1::RunnerStatus& runner : fleet.runners()) {
    devices["busy"] += runner.jobs_size();
    devices[runner.unhealthy().empty() ? "free" : "unhealthy"] +=
        runner.devices_size() - runner.jobs_size();
  }
  declare("runners", "The runners that are attached to this server.");
  add(fleet.runners_size());
  declare("devices", "Their devices.");
  for (const auto& [state, count] : devices) add(count, state);
  declare("store_bytes", "The size of this server's blobs and caches, when it was last counted.");
  add(blobs.bytes());
  return text;
}

}  // namespace tenon
