#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/text/job_words.h"
#include "base/text/units.h"
#include "server/status_page/job_parts.h"
#include "server/status_page/pages.h"
#include "server/status_page/results.h"

namespace tenon::status_page {
namespace {

constexpr int kEventsShown = 2'000;
constexpr size_t kChildrenShown = 100;

struct Stage {
  std::string name;
  int64_t start_ms;
  int64_t end_ms;
};

// Each event starts a stage, or goes on with the last.
std::vector<Stage> StagesOf(const std::vector<v1::JobEvent>& events, int64_t end_ms) {
  std::vector<Stage> stages;
  for (const v1::JobEvent& event : events) {
    if (event.has_result() || event.has_error()) break;
    std::string name = NameOf(event.state());
    if (event.has_progress()) absl::StrAppend(&name, ": ", event.progress().stage());
    if (!stages.empty() && stages.back().name == name) continue;
    if (!stages.empty()) stages.back().end_ms = event.time_ms();
    stages.push_back({name, event.time_ms(), end_ms});
  }
  return stages;
}

Html Stages(const v1::Job& job, const std::vector<v1::JobEvent>& events) {
  const int64_t end_ms =
      job.finish_time_ms() != 0 ? job.finish_time_ms() : absl::ToUnixMillis(absl::Now());
  const auto share = [&](int64_t time_ms) {
    return static_cast<double>(time_ms - job.submit_time_ms()) /
           static_cast<double>(std::max<int64_t>(end_ms - job.submit_time_ms(), 1));
  };
  std::vector<Row> rows;
  for (const Stage& stage : StagesOf(events, end_ms)) {
    if (stage.end_ms > stage.start_ms || rows.empty())
      rows.push_back({stage.name, FormatSpan(stage.start_ms, stage.end_ms),
                      Bar(share(stage.start_ms), share(stage.end_ms))});
  }
  return Table({"Stage", "Took", ""}, rows);
}

// Empty for one that only marks a stage.
std::string LineFor(const v1::JobEvent& event) {
  if (event.number() == 1) return "accepted";
  if (event.has_note()) return event.note();
  if (event.has_waiting()) return "waiting: " + event.waiting();
  if (event.has_assigned()) return "given to " + event.assigned();
  if (event.has_error()) return event.error().message();
  if (event.has_result()) return "done";
  if (event.has_interim()) return "its own run has ended, and child jobs go on from that";
  if (!event.has_compiled()) return "";
  const v1::CompileResult& compiled = event.compiled();
  return absl::StrCat("compiled ", compiled.kernels_compiled(), " of ",
                      Counted(compiled.kernels(), "kernel"), " in ",
                      FormatMilliseconds(compiled.compile_ms()), ", for ",
                      absl::StrJoin(compiled.targets().targets(), ", "));
}

Html Log(const EventPage& page) {
  std::vector<Row> rows;
  for (const v1::JobEvent& event : page.events) {
    if (const std::string line = LineFor(event); !line.empty()) {
      rows.push_back({absl::FormatTime("%H:%M:%E3S", absl::FromUnixMillis(event.time_ms()),
                                       absl::UTCTimeZone()),
                      Tag("pre", {}, line)});
    }
  }
  return Join({Table({"Time", "Event"}, rows),
               page.events.size() == kEventsShown ? Aside("Later events are left out.") : Html()});
}

Html Summary(const v1::Job& job, const v1::JobSpec& spec) {
  const v1::Execution& execution = job.result().execution();
  const std::string device = execution.device().empty() ? "" : ", " + execution.device();
  return Join({
      Tag("h1", {},
          Join({NameOf(job.kind()), " ", ModelLink(job), " ", Badges(job),
                execution.emulated() ? Badge("emulated") : Html()})),
      Facts({
          {"Job", Tag("code", {}, job.id())},
          {"Part of", job.parent().empty() ? Html() : JobLink(job.parent())},
          {"Submitted", absl::StrCat(FormatTime(job.submit_time_ms()),
                                     job.submitter().empty() ? "" : ", by ", job.submitter())},
          {job.finish_time_ms() == 0 ? "Age" : "Took",
           FormatSpan(job.submit_time_ms(), job.finish_time_ms())},
          {"Waiting", WhyItWaits(job)},
          {"Runner", job.runner() + device},
          {"Settings", SettingsOf(spec)},
          {"Priority", spec.priority() == 0 ? "" : absl::StrCat(spec.priority())},
          {"Tags", FormatPairs(job.tags())},
      }),
      job.has_error() ? Tag("pre", {{"class", "error"}}, job.error().message()) : Html(),
  });
}

absl::StatusOr<Html> Children(const JobView& store, const std::string& id) {
  v1::ListRequest request;
  request.set_parent(id);
  request.set_limit(kChildrenShown);
  TENON_ASSIGN_OR_RETURN(const std::vector<v1::Job> children, store.List(request));
  if (children.empty()) return Html();
  return Join({JobTable(children),
               children.size() == kChildrenShown ? Aside("Earlier ones are left out.") : Html()});
}

Html Placement(const absl::Status& drawn, const std::string& id) {
  if (!drawn.ok()) return Aside(absl::StrCat("There is no picture: ", drawn.message(), "."));
  const std::string url = "placement.svg?id=" + InQuery(id);
  return Tag(
      "div", {{"class", "picture"}},
      Link(url, Tag("img", {{"src", url}, {"alt", "The model's graph, coloured by device"}}, {})));
}

}  // namespace

absl::StatusOr<std::string> JobPage(const JobView& store, BlobStore& blobs, const std::string& id) {
  TENON_ASSIGN_OR_RETURN(const v1::Job job, store.Get(id));
  TENON_ASSIGN_OR_RETURN(const v1::JobSpec spec, store.SpecOf(id));
  TENON_ASSIGN_OR_RETURN(const EventPage events, store.Events(id, 0, kEventsShown));
  TENON_ASSIGN_OR_RETURN(const Html children, Children(store, id));
  const Html history = Join({Section("stages", "Stages", Stages(job, events.events)),
                             Section("log", "Log", Log(events))});
  const Html placement = job.kind() == v1::JOB_KIND_DIFF
                             ? Html()
                             : Placement(PlacementOf(store, blobs, id).status(), id);
  return Document(
      absl::StrCat(NameOf(job.kind()), " ", job.name()),
      Join({Summary(job, spec), Results(job.result()),
            Tag("div", {{"class", "columns"}},
                Join({Tag("div", {}, history), Section("placement", "Placement", placement)})),
            Section("children", "Child jobs", children)}),
      /*is_live=*/job.finish_time_ms() == 0);
}

}  // namespace tenon::status_page
