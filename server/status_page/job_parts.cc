#include "server/status_page/job_parts.h"

#include <map>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/text/job_words.h"
#include "base/text/units.h"

namespace tenon::status_page {

std::string FormatTime(int64_t time_ms) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixMillis(time_ms), absl::UTCTimeZone());
}

std::string FormatSpan(int64_t start_ms, int64_t end_ms) {
  const int64_t ms = (end_ms == 0 ? absl::ToUnixMillis(absl::Now()) : end_ms) - start_ms;
  if (ms < 1'000) return ms < 1 ? "<1 ms" : absl::StrCat(ms, " ms");
  if (ms < 60'000) return FormatMilliseconds(static_cast<double>(ms));
  return absl::FormatDuration(absl::Seconds(ms / 1'000));
}

std::string UrlOfJob(const std::string& id) { return "job?id=" + InQuery(id); }

Html JobLink(const std::string& id) { return Link(UrlOfJob(id), Tag("code", {}, id)); }

Html ModelLink(const v1::Job& job) {
  return job.name().empty() ? Html() : Link("model?name=" + InQuery(job.name()), job.name());
}

Html Badge(const std::string& word) { return Tag("span", {{"class", "badge " + word}}, word); }

Html Badges(const v1::Job& job) {
  return Join({Badge(NameOf(job.state())), job.differs() ? Badge("differs") : Html()});
}

std::string WhyItWaits(const v1::Job& job) {
  if (job.state() != v1::JOB_STATE_QUEUED) return job.waiting();
  return job.waiting().empty() ? "it is waiting for a compile worker" : job.waiting();
}

std::string SettingsOf(const v1::JobSpec& spec) {
  const v1::CompileSpec& compile = spec.compile();
  std::vector<std::string> parts(compile.targets().targets().begin(),
                                 compile.targets().targets().end());
  if (!compile.precision().empty()) parts.push_back(compile.precision());
  if (!compile.keep().empty()) parts.push_back(absl::StrCat(compile.keep_size(), " kept"));
  std::map<std::string, std::string> sizes;
  for (const auto& [name, extent] : compile.dimensions()) sizes[name] = absl::StrCat(extent);
  for (const auto& [name, range] : compile.dimension_ranges())
    sizes[name] = absl::StrCat(range.least(), "..", range.most());
  for (const auto& [name, extent] : spec.sizes().dimensions()) sizes[name] = absl::StrCat(extent);
  for (const auto& [name, type] : spec.sizes().shapes())
    sizes[name] = absl::StrJoin(type.shape(), "x");
  for (const v1::InputBinding& input : compile.inputs())
    sizes[input.name()] = absl::StrJoin(input.type().shape(), "x");
  for (const auto& [name, size] : sizes) parts.push_back(absl::StrCat(name, "=", size));
  for (const v1::NamedTensor& input : spec.inputs()) {
    if (const auto& shape = input.tensor().type().shape(); !shape.empty())
      parts.push_back(
          absl::StrCat(input.name(), input.name().empty() ? "" : "=", absl::StrJoin(shape, "x")));
  }
  if (compile.tuning().ignores_records()) parts.emplace_back("no tuning");
  if (spec.bench().cold_caches()) parts.emplace_back("cold caches");
  return absl::StrJoin(parts, ", ");
}

Html JobTable(const std::vector<v1::Job>& jobs) {
  if (jobs.empty()) return Aside("No jobs.");
  std::vector<Row> rows;
  for (const v1::Job& job : jobs) {
    rows.push_back(
        {JobLink(job.id()), ModelLink(job), NameOf(job.kind()), Badges(job),
         FormatTime(job.submit_time_ms()),
         job.finish_time_ms() == 0 ? "" : FormatSpan(job.submit_time_ms(), job.finish_time_ms()),
         job.median_ms() > 0 ? FormatMilliseconds(job.median_ms()) : "",
         Tag("span", {{"title", job.target()}}, BriefTarget(job.target())), job.runner(),
         job.submitter(), FormatPairs(job.tags())});
  }
  return Table({"Job", "Name", "Kind", "State", "Submitted", "Took", "Median", "Target", "Runner",
                "By", "Tags"},
               rows);
}

}  // namespace tenon::status_page
