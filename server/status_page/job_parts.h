// How every page shows a job.

#ifndef TENON_SERVER_STATUS_PAGE_JOB_PARTS_H_
#define TENON_SERVER_STATUS_PAGE_JOB_PARTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "server/status_page/html.h"
#include "tenon/v1/job.pb.h"

namespace tenon::status_page {

std::string FormatTime(int64_t time_ms);
// Between two times, or until now if `end_ms` is 0.
std::string FormatSpan(int64_t start_ms, int64_t end_ms);

std::string UrlOfJob(const std::string& id);
Html JobLink(const std::string& id);
Html ModelLink(const v1::Job& job);

// A word that is coloured by its meaning, such as a state.
Html Badge(const std::string& word);

// Its state, and whether it differs.
Html Badges(const v1::Job& job);

// Empty unless it is queued.
std::string WhyItWaits(const v1::Job& job);

// The settings that bear on its speed, such as "llvm, float16, batch=1".
std::string SettingsOf(const v1::JobSpec& spec);

Html JobTable(const std::vector<v1::Job>& jobs);

}  // namespace tenon::status_page

#endif  // TENON_SERVER_STATUS_PAGE_JOB_PARTS_H_
