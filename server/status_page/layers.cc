#include "server/status_page/layers.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/text/layer_words.h"
#include "base/text/units.h"

namespace tenon::status_page {
namespace {

constexpr double kWidth = 960, kHeight = 270;
constexpr double kLeft = 72, kRight = kWidth - 16, kTop = 16, kBottom = kHeight - 28;
// The ends of the scale, in decibels. float32 rounds at about 150.
constexpr double kLowest = -40, kHighest = 160;
constexpr size_t kLayersShown = 1000;

// Of signal-to-noise ratios, so a higher point is a smaller error.
class Plot {
 public:
  explicit Plot(const v1::LayerReport& report) : report_(report) {
    for (const v1::Layer& layer : report.layers()) {
      for (const v1::ErrorSums* sums : {&layer.built_up(), &layer.added()}) {
        const double snr = ErrorFigures(*sums).snr_db;
        if (!std::isfinite(snr)) continue;
        low_ = std::clamp(snr, kLowest, low_);
        high_ = std::clamp(snr, high_, kHighest);
      }
    }
    step_ = high_ - low_ > 80 ? 20 : 10;
    low_ = std::floor(low_ / step_) * step_;
    high_ = std::ceil(high_ / step_) * step_;
  }

  Html Draw() const {
    return Tag("svg",
               {{"class", "chart"},
                {"viewBox", absl::StrCat("0 0 ", kWidth, " ", kHeight)},
                {"aria-label", "The signal-to-noise ratio of each layer, along the model"}},
               Join({Grid(), Worst(), Line("line0", &v1::Layer::built_up),
                     Line("line1", &v1::Layer::added)}));
  }

 private:
  double X(int layer) const {
    return std::lerp(kLeft, kRight, (layer + 0.5) / report_.layers_size());
  }
  double Y(double snr) const {
    return std::lerp(kBottom, kTop, (std::clamp(snr, low_, high_) - low_) / (high_ - low_));
  }

  Html Grid() const {
    Html grid;
    for (int line = 0; low_ + line * step_ <= high_; ++line) {
      const double snr = low_ + line * step_;
      grid += Tag("path", {{"d", absl::StrFormat("M%.1f %.1f H%.1f", kLeft, Y(snr), kRight)}}, {});
      grid += SvgText(kLeft - 8, Y(snr) + 4, "end", absl::StrFormat("%.0f dB", snr + 0.0));
    }
    grid += SvgText(kLeft, kHeight - 8, "start", "the first layer");
    grid += SvgText(kRight, kHeight - 8, "end", "the last");
    return Tag("g", {{"class", "grid"}}, grid);
  }

  Html Worst() const {
    if (!report_.has_worst()) return {};
    const double x = X(static_cast<int>(report_.worst()));
    const bool is_left = x < kWidth / 2;
    return Tag("g", {{"class", "step slower"}},
               Join({Tag("path", {{"d", absl::StrFormat("M%.1f 0V%.1f", x, kBottom)}}, {}),
                     SvgText(x + (is_left ? 5 : -5), kTop - 5, is_left ? "start" : "end",
                             report_.worst_node())}));
  }

  Html Line(const char* colour, const v1::ErrorSums& (v1::Layer::*side)() const) const {
    std::string path;
    Html dots;
    for (int i = 0; i < report_.layers_size(); ++i) {
      const v1::Layer& layer = report_.layers(i);
      const v1::ErrorSums& sums = (layer.*side)();
      const double snr = ErrorFigures(sums).snr_db;
      const bool is_lost = sums.overflowed() > 0 || std::isnan(snr);
      const double y = is_lost ? kBottom : Y(snr);
      absl::StrAppendFormat(&path, "%c%.1f %.1f", path.empty() ? 'M' : 'L', X(i), y);
      const std::string value = is_lost ? "infinite or NaN" : absl::StrFormat("%.1f dB", snr);
      dots += SvgDot(X(i), y, 2.5, Tag("title", {}, absl::StrCat(layer.node(), ": ", value)));
    }
    return Tag("g", {{"class", colour}}, Join({Tag("path", {{"d", path}}, {}), dots}));
  }

  const v1::LayerReport& report_;
  double low_ = 0;
  double high_ = 40;
  double step_;
};

}  // namespace

Html Layers(const v1::JobResult& result) {
  if (!result.no_layers().empty()) return Aside("None: " + result.no_layers() + ".");
  const v1::LayerReport& report = result.layers();
  if (report.layers().empty()) return {};
  const std::vector<std::vector<std::string>> cells = LayerTable(report);
  std::vector<Row> rows;
  for (const auto& row : cells | std::views::drop(1) | std::views::take(kLayersShown))
    rows.emplace_back(row.begin(), row.end());
  const auto key = [](const char* colour, const char* text) {
    return Tag("li", {{"class", colour}}, Tag("span", {}, text));
  };
  return Join(
      {Facts({{"Worst", DescribeWorst(report)}, {"Over", Counted(report.data_sets(), "data set")}}),
       Plot(report).Draw(),
       Tag("ul", {{"class", "legend"}},
           Join({key("line0", "The error that has built up"),
                 key("line1", "The error that the layer adds")})),
       Aside("A lower point is a larger error. A layer with none is at the top, and one with "
             "infinite or NaN elements at the bottom."),
       Table(Row(cells[0].begin(), cells[0].end()), rows),
       rows.size() + 1 < cells.size() ? Aside("Later layers are left out.") : Html()});
}

}  // namespace tenon::status_page
