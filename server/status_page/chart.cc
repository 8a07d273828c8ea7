#include "server/status_page/chart.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>
#include <span>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text/units.h"
#include "server/status_page/job_parts.h"
#include "utf8_validity.h"

namespace tenon::status_page {
namespace {

constexpr double kWidth = 960, kHeight = 270;
constexpr double kLeft = 72, kRight = kWidth - 16, kTop = 34, kBottom = kHeight - 28;
constexpr int kColours = 6;  // The classes "line0" and on, of the style sheet.

constexpr double kLetterWidth = 6.2;
constexpr size_t kMostLetters = 24;
// Unpaired medians show a step only if this many on each side differ by this factor.
constexpr size_t kStepWidth = 3;
constexpr double kStepFactor = 1.1;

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
    Html grid;
    for (int step = 0; step <= steps_; ++step) {
      const double y = Y(step * step_);
      grid += Tag("path", {{"d", absl::StrFormat("M%.1f %.1f H%.1f", kLeft, y, kRight)}}, {});
      grid += SvgText(kLeft - 8, y + 4, "end", step == 0 ? "0" : FormatMilliseconds(step * step_));
    }
    grid += SvgText(kLeft, kHeight - 8, "start", FormatTime(first_ms_));
    grid += SvgText(kRight, kHeight - 8, "end", FormatTime(last_ms_));
    return Tag("g", {{"class", "grid"}}, grid);
  }

 private:
  int64_t first_ms_ = std::numeric_limits<int64_t>::max();
  int64_t last_ms_ = 0;
  double step_;
  int steps_;
};

// The factor by which the time changes at a point, or 1.
double StepAt(const std::vector<Point>& points, size_t i) {
  if (const std::optional<double>& paired = points[i].paired_ratio) return *paired;
  if (i < kStepWidth || i + kStepWidth > points.size()) return 1;
  const auto ends = [&](size_t first) {
    return std::ranges::minmax(std::span(points).subspan(first, kStepWidth) |
                               std::views::transform(&Point::median_ms));
  };
  const auto before = ends(i - kStepWidth), after = ends(i);
  const bool are_apart =
      after.min > kStepFactor * before.max || before.min > kStepFactor * after.max;
  return are_apart ? (after.min + after.max) / (before.min + before.max) : 1;
}

// The values of the tags that some other point lacks.
std::string LabelOf(const Point& point, const std::vector<Point>& points) {
  std::vector<std::string> values;
  for (const auto& [key, value] : point.tags) {
    const auto shares = [&](const Point& other) {
      return other.tags.contains(key) && other.tags.at(key) == value;
    };
    if (points.size() == 1 || !std::ranges::all_of(points, shares)) values.push_back(value);
  }
  std::string label = absl::StrJoin(values, " ");
  if (label.size() <= kMostLetters) return label;
  return label.substr(0, utf8_range::SpanStructurallyValid(label.substr(0, kMostLetters))) + "...";
}

// Those of steps come first, and then the newest.
Html DrawLabels(const std::vector<Point>& points, const Axes& axes) {
  std::vector<size_t> order(points.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_partition(order, [&](size_t i) { return StepAt(points, i) != 1; });
  std::vector<std::pair<double, double>> taken;  // From left to right.
  Html labels;
  for (const size_t i : order) {
    const std::string label = LabelOf(points[i], points);
    const double half = kLetterWidth * static_cast<double>(label.size() + 1) / 2;
    const double x = std::clamp(axes.X(points[i].time_ms), kLeft + half, kWidth - half);
    const auto overlaps = [&](const auto& span) {
      return span.first < x + half && x - half < span.second;
    };
    if (label.empty() || std::ranges::any_of(taken, overlaps)) continue;
    taken.emplace_back(x - half, x + half);
    labels += SvgText(x, axes.Y(points[i].high_ms) - 9, "middle", label);
  }
  return labels;
}

Html DrawLine(const std::vector<Point>& points, const Axes& axes) {
  std::string path, intervals;
  Html marks;
  for (size_t i = 0; i < points.size(); ++i) {
    const Point& point = points[i];
    const double x = axes.X(point.time_ms), y = axes.Y(point.median_ms);
    absl::StrAppendFormat(&path, "%c%.1f %.1f", path.empty() ? 'M' : 'L', x, y);
    absl::StrAppendFormat(&intervals, "M%.1f %.1fV%.1f", x, axes.Y(point.low_ms),
                          axes.Y(point.high_ms));
    if (const double step = StepAt(points, i); step != 1) {
      const std::string rule = absl::StrFormat("M%.1f %.1fV%.1f", x, y, kBottom);
      marks +=
          Tag("g", {{"class", step > 1 ? "step slower" : "step faster"}},
              Join({Tag("path", {{"d", rule}}, {}),
                    SvgText(x - 4, y + 20, "end", absl::StrFormat("%+.0f%%", 100 * (step - 1)))}));
    }
    const Html tip = Tag("title", {},
                         absl::StrCat(FormatMilliseconds(point.median_ms), " at ",
                                      FormatTime(point.time_ms), point.tags.empty() ? "" : ", ",
                                      absl::StrJoin(point.tags, " ", absl::PairFormatter("="))));
    marks += Link(UrlOfJob(point.job), SvgDot(x, y, 4, tip));
  }
  return Join({Tag("path", {{"d", path + intervals}}, {}), marks, DrawLabels(points, axes)});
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
