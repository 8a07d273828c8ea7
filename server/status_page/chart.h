// Timings over time.

#ifndef TENON_SERVER_STATUS_PAGE_CHART_H_
#define TENON_SERVER_STATUS_PAGE_CHART_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/status_page/html.h"

namespace tenon::status_page {

struct Point {
  std::string job;
  int64_t time_ms;
  double median_ms;
  double low_ms;  // Its interval.
  double high_ms;
  std::map<std::string, std::string> tags;
  // Its time over its baseline's, if a comparison in turns found them to differ; or 1 if that found
  // no difference.
  std::optional<double> paired_ratio;
};

// By the line's name. Each has at least one point, and the oldest is first.
using Lines = std::map<std::string, std::vector<Point>>;

// With its legend. Each point links to its job, and is labelled by the tags that tell it from the
// others, where there is room. A step in a line is marked. The axis of timings starts at 0.
Html Chart(const Lines& lines);

}  // namespace tenon::status_page

#endif  // TENON_SERVER_STATUS_PAGE_CHART_H_
