#include "runner/executor/scale.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

namespace tenon::runner {
namespace {

// Of the median magnitude. For normal values, that is 5.4 deviations.
constexpr double kOutlierFactor = 8;
// Three values that cancellation leaves this far below all others are a chance of 1 in 260,000.
constexpr double kWideGap = 64;
constexpr int kValuesBelowWideGap = 3;
// Masks are large, much larger than the rest, many, and nearly equal: -100, or -1e4 plus a logit.
constexpr double kLeastMask = 64;
constexpr double kGapBelowMasks = 4;
constexpr size_t kElementsForEachMask = 8;
constexpr double kWidthOfMasks = 1.125;
// Of the median, over the median distance from it.
constexpr double kLeastOffset = 4;
// Fewer may be that close by chance, and 16 bits then leave no room for their errors.
constexpr size_t kLeastHalvesOfOffset = 16;
// Values that differ by this share are one constant, rounded to float32 in different ways.
constexpr double kConstantSpread = 0x1p-22;
// What float64 leaves of an exact zero, such as sin(pi), beside values of 1 or more.
constexpr double kNegligible = 0x1p-32;
// A slice whose spread is this many times more or less than the whole's is unlike it.
constexpr double kUnlikeFactor = 4;
// The rows of a batch may be nearly equal, and their errors are no smaller for it.
constexpr double kLeastSpreadOfSlice = 0x1p-11;

// The lower one, so that of a value and a mask it is the value.
double Median(std::vector<double> values) {
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

struct Band {
  double least = 0;  // Of the magnitudes that belong to it.
  size_t count = 0;
  Scale scale;
  bool is_constant = false;
};

// `values` are in the order of their magnitudes.
Band BandOf(std::span<const double> values, bool is_half) {
  const double typical = std::abs(values[(values.size() - 1) / 2]);
  Band band{.least = std::abs(values.front()),
            .count = values.size(),
            .scale = {.magnitude = std::min(std::abs(values.back()), kOutlierFactor * typical),
                      .spread = typical}};
  const double median = Median({values.begin(), values.end()});
  std::vector<double> distances;
  for (const double value : values) distances.push_back(std::abs(value - median));
  if (Median(distances) * kLeastOffset > std::abs(median)) return band;

  std::erase(distances, 0.0);
  const double spread = distances.empty() ? 0 : Median(std::move(distances));
  band.is_constant = spread <= kConstantSpread * std::abs(median);
  if (!band.is_constant && spread < typical &&
      (!is_half || values.size() >= kLeastHalvesOfOffset)) {
    band.scale.offset = median;
    band.scale.spread = spread;
  }
  return band;
}

bool StartsMasks(std::span<const double> values, size_t first) {
  const double magnitude = std::abs(values[first]);
  // They are at least half of what lies above, where two masks may have added up.
  const size_t last = first + std::max({values.size() / kElementsForEachMask,
                                        (values.size() - first - 1) / 2, size_t{1}});
  return magnitude >= kLeastMask && magnitude >= kGapBelowMasks * std::abs(values[first - 1]) &&
         last < values.size() && std::abs(values[last]) <= kWidthOfMasks * magnitude;
}

// The bands of some finite values that are not zero, the least first. The first is for zeros.
std::vector<Band> BandsOf(std::vector<double> values, bool is_half) {
  if (values.empty()) return {Band()};
  std::ranges::sort(values, {}, [](double value) { return std::abs(value); });
  std::vector<Band> bands(1);
  size_t start = 0;
  int distinct = 1;
  for (size_t i = 1; i <= values.size(); ++i) {
    if (i < values.size() && !StartsMasks(values, i) &&
        (distinct < kValuesBelowWideGap ||
         std::abs(values[i]) < kWideGap * std::abs(values[i - 1]))) {
      distinct += std::abs(values[i]) > std::abs(values[i - 1]) ? 1 : 0;
      continue;
    }
    bands.push_back(BandOf(std::span(values).subspan(start, i - start), is_half));
    bands.back().scale.is_huge = start > 0;
    start = i;
    distinct = 1;
  }
  // Zeros are like the least values, unless those are a mask: an attention bias has no others.
  bands[0].scale = bands[1].scale;
  if (bands[1].is_constant || bands[1].scale.offset != 0 || bands[1].least >= kLeastMask) {
    const double size = std::min(bands[1].scale.magnitude, 1.0);
    bands[0].scale = {.magnitude = size, .spread = size};
  }
  return bands;
}

size_t BandFor(const std::vector<Band>& bands, double value) {
  return std::ranges::upper_bound(bands, std::abs(value), {}, &Band::least) - bands.begin() - 1;
}

// A division of a tensor into slices of equal size.
struct Slicing {
  int64_t SliceOf(int64_t index) const { return index / stride % count; }
  int64_t IndexOf(int64_t slice, int64_t position) const {
    return (position / stride * count + slice) * stride + position % stride;
  }

  int64_t stride = 1;
  int64_t count = 1;
};

// The variance of the values' exponents within slices. It leaves out zeros.
double UnexplainedVariance(std::span<const double> values, Slicing slicing) {
  std::vector<double> counts(slicing.count), sums(slicing.count);
  double squares = 0;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] == 0) continue;
    const double exponent = std::ilogb(values[i]);
    const int64_t slice = slicing.SliceOf(i);
    counts[slice] += 1;
    sums[slice] += exponent;
    squares += exponent * exponent;
  }
  double degrees_of_freedom = 0;
  for (int64_t slice = 0; slice < slicing.count; ++slice) {
    if (counts[slice] == 0) continue;
    squares -= sums[slice] * sums[slice] / counts[slice];
    degrees_of_freedom += counts[slice] - 1;
  }
  return degrees_of_freedom > 0 ? squares / degrees_of_freedom
                                : std::numeric_limits<double>::infinity();
}

constexpr int64_t kLeastSlice = 3;
// Shorter slices differ by chance, so they count only if they explain half of the variance.
constexpr int64_t kTrustedSlice = 16;

std::optional<Slicing> BestSlicing(std::span<const double> values, const Shape& shape) {
  const int64_t count = std::ssize(values);
  if (count == 0 || shape.size() < 2) return std::nullopt;
  std::vector<Slicing> candidates;
  int64_t stride = count;
  for (const int64_t extent : shape) candidates.push_back({stride /= extent, extent});
  if (shape.size() > 2) candidates.push_back({shape.back(), count / shape.back()});

  const double whole = UnexplainedVariance(values, {});
  std::optional<Slicing> best;
  double least = std::numeric_limits<double>::infinity();
  for (const Slicing& slicing : candidates) {
    const int64_t size = count / slicing.count;
    if (slicing.count == 1 || size < kLeastSlice) continue;
    const double variance = UnexplainedVariance(values, slicing);
    if (variance >= least || (size < kTrustedSlice && 2 * variance >= whole)) continue;
    best = slicing;
    least = variance;
  }
  return best;
}

// The bands of one slice, if it is unlike the whole.
std::optional<std::vector<Band>> OwnBands(std::vector<double> values,
                                          const std::vector<Band>& whole, bool is_half) {
  std::erase(values, 0.0);
  if (values.empty()) return std::nullopt;
  std::vector<Band> bands = BandsOf(std::move(values), is_half);
  if (bands[1].is_constant || std::cmp_less(bands[1].count, kLeastSlice)) return std::nullopt;
  Scale& own = bands[1].scale;
  const Scale& usual = whole[BandFor(whole, own.offset != 0 ? own.offset : own.spread)].scale;
  if (own.offset != 0) {
    own.magnitude = std::max(own.magnitude, usual.magnitude);
    const double least = kLeastSpreadOfSlice * std::max(std::abs(own.offset), usual.spread);
    own.spread = std::max(own.spread, is_half ? usual.spread : std::min(least, usual.spread));
  }
  if (own.spread < kUnlikeFactor * usual.spread && usual.spread < kUnlikeFactor * own.spread)
    return std::nullopt;
  own.is_huge = usual.is_huge;
  return bands;
}

// With zero for each value that says nothing of a scale.
std::vector<double> Telling(std::span<const double> values) {
  std::vector<double> telling(values.begin(), values.end());
  double largest = 0;
  for (double& value : telling) {
    if (!std::isfinite(value)) value = 0;
    largest = std::max(largest, std::abs(value));
  }
  const double negligible = kNegligible * std::min(largest, 1.0);
  std::ranges::replace_if(telling, [&](double value) { return std::abs(value) < negligible; }, 0.0);
  return telling;
}

}  // namespace

Scales::Scales(std::span<const double> values, const Shape& shape, bool is_half)
    : class_of_(values.size()) {
  const std::vector<double> telling = Telling(values);
  const auto add_classes = [&](const std::vector<Band>& bands, Slicing slicing, int64_t slice) {
    for (int64_t position = 0; position < std::ssize(telling) / slicing.count; ++position) {
      const int64_t index = slicing.IndexOf(slice, position);
      class_of_[index] = classes_.size() + BandFor(bands, telling[index]);
    }
    for (const Band& band : bands) classes_.push_back(band.scale);
  };

  std::vector<double> all = telling;
  std::erase(all, 0.0);
  const std::vector<Band> whole = BandsOf(std::move(all), is_half);
  add_classes(whole, {}, 0);
  band_of_ = class_of_;

  const std::optional<Slicing> slicing = BestSlicing(telling, shape);
  for (int64_t slice = 0; slicing && slice < slicing->count; ++slice) {
    std::vector<double> part(telling.size() / slicing->count);
    for (int64_t position = 0; position < std::ssize(part); ++position)
      part[position] = telling[slicing->IndexOf(slice, position)];
    if (const auto own = OwnBands(std::move(part), whole, is_half))
      add_classes(*own, *slicing, slice);
  }
}

}  // namespace tenon::runner
