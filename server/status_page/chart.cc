#include "server/status_page/chart.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_format.h"
#include "base/text/units.h"
#include "server/status_page/job_parts.h"

namespace tenon::status_page {
namespace {

constexpr double kWidth = 960, kHeight = 240;
constexpr double kLeft = 72, kRight = kWidth - 16, kTop = 12, kBottom = kHeight - 28;
constexpr int kColours = 6;  // The classes "line0" and on, of the style sheet.

std::string Pixels(double value) { return absl::StrFormat("%.1f", value); }

// 1, 2 or 5 times a power of ten, of which at most five reach `highest`.
double StepFor(double highest) {
  const double power = std::pow(10, std::floor(std::log10(highest / 5)));
  for (const double factor : {1, 2, 5}) {
    if (5 * factor * power >= highest) return factor * power;
  }
  return 10 * power;
}

class Axes {
 public:
  explicit Axes(const Lines& lines) {
    double highest = 1e-6;
    for (const auto& [name, points] : lines) {
      for (const Point& point : points) {
        first_ms_ = std::min(first_ms_, point.time_ms);
        last_ms_ = std::max(last_ms_, point.time_ms);
        highest = std::max(highest, point.high_ms);
      }
    }
    step_ = StepFor(highest);
    steps_ = static_cast<int>(std::ceil(highest / step_));
  }

  double X(int64_t time_ms) const {
    constexpr double kInset = 12;
    const double share = first_ms_ == last_ms_ ? 0.5
                                               : static_cast<double>(time_ms - first_ms_) /
                                                     static_cast<double>(last_ms_ - first_ms_);
    return std::lerp(kLeft + kInset, kRight - kInset, share);
  }

  double Y(double ms) const { return std::lerp(kBottom, kTop, ms / (step_ * steps_)); }

  Html Draw() const {
    const auto label = [](double x, double y, const char* anchor, const std::string& text) {
      return Tag("text", {{"x", Pixels(x)}, {"y", Pixels(y)}, {"text-anchor", anchor}}, text);
    };
    Html grid;
    for (int step = 0; step <= steps_; ++step) {
      const double y = Y(step * step_);
      grid += Tag("path", {{"d", absl::StrFormat("M%.1f %.1f H%.1f", kLeft, y, kRight)}}, {});
      grid += label(kLeft - 8, y + 4, "end", step == 0 ? "0" : FormatMilliseconds(step * step_));
    }
    grid += label(kLeft, kHeight - 8, "start", FormatTime(first_ms_));
    grid += label(kRight, kHeight - 8, "end", FormatTime(last_ms_));
    return Tag("g", {{"class", "grid"}}, grid);
  }

 private:
  int64_t first_ms_ = std::numeric_limits<int64_t>::max();
  int64_t last_ms_ = 0;
  double step_;
  int steps_;
};

Html DrawLine(const std::vector<Point>& points, const Axes& axes) {
  std::string path, intervals;
  Html marks;
  for (const Point& point : points) {
    const double x = axes.X(point.time_ms), y = axes.Y(point.median_ms);
    absl::StrAppendFormat(&path, "%c%.1f %.1f", path.empty() ? 'M' : 'L', x, y);
    absl::StrAppendFormat(&intervals, "M%.1f %.1fV%.1f", x, axes.Y(point.low_ms),
                          axes.Y(point.high_ms));
    const Html tip =
        Tag("title", {},
            absl::StrCat(FormatMilliseconds(point.median_ms), " at ", FormatTime(point.time_ms)));
    marks += Link(UrlOfJob(point.job),
                  Tag("circle", {{"cx", Pixels(x)}, {"cy", Pixels(y)}, {"r", "4"}}, tip));
  }
  return Join({Tag("path", {{"d", path + intervals}}, {}), marks});
}

}  // namespace

Html Chart(const Lines& lines) {
  const Axes axes(lines);
  Html drawing = axes.Draw();
  Html legend;
  int number = 0;
  for (const auto& [name, points] : lines) {
    const std::string colour = absl::StrCat("line", number++ % kColours);
    drawing += Tag("g", {{"class", colour}}, DrawLine(points, axes));
    legend += Tag("li", {{"class", colour}},
                  Tag("span", {},
                      absl::StrCat(name, ": last ", FormatMilliseconds(points.back().median_ms))));
  }
  return Join({Tag("svg",
                   {{"class", "chart"},
                    {"viewBox", absl::StrCat("0 0 ", kWidth, " ", kHeight)},
                    {"aria-label", "The median time of a call, over time"}},
                   drawing),
               Tag("ul", {{"class", "legend"}}, legend)});
}

}  // namespace tenon::status_page
