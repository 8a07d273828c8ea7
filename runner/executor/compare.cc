#include "runner/executor/compare.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/formats/tensor_proto.h"
#include "tenon/v1/job.pb.h"

namespace tenon::runner {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

constexpr size_t kWorstElements = 5;
// See OutputCheck.histogram.
constexpr double kBinEnds[] = {0, 1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1};

// No signal is less than this many times the resolution, however large its offset.
constexpr double kLeastSignal = 32;
// In a Fit, an element counts for no more than one that is this many spreads from its offset.
constexpr double kMostLeverage = 64;
constexpr double kStandardErrors = 3;

struct DefaultTolerance {
  double rtol = 0;
  double atol_fraction = 0;  // Of Scale::magnitude.
  // Below this the dtype has lost its precision to underflow.
  double least_atol = 0;
  // Where an offset is most of a value, the two together are held to this share of the signal.
  double signal_fraction = 0;
  // But never to less than this share of the value: 1 or 2 units of the last place for the dtypes
  // that only round a kernel's result, and 16 or more for those that it computes in.
  double resolution = 0;
};

// Each is well above the rounding of a deep network. All but bfloat16, whose values are nearly 1%
// apart, fail an error of 1%.
DefaultTolerance DefaultFor(DType dtype, bool is_against_reference) {
  if (dtype == kFloat64) return {1e-6, 1e-7, 0x1p-1022, 1e-2, 0x1p-44};
  if (dtype == kFloat32 && is_against_reference) return {1e-4, 1e-5, 0x1p-126, 1e-2, 0x1p-19};
  if (dtype == kFloat32) return {1e-3, 1e-4, 0x1p-126, 1e-2, 0x1p-19};
  if (dtype == kFloat16) return {4e-3, 2e-3, 0x1p-24, 2e-2, 0x1p-10};
  if (dtype == kBFloat16) return {3e-2, 1.5e-2, 0x1p-126, 1e-1, 0x1p-7};
  return {};
}

// TF32 has as many digits as float16, and a byte about as many as bfloat16.
DType ComputedAs(DType dtype, std::string_view precision) {
  if (dtype != kFloat32 || precision.empty()) return dtype;
  return precision == "bfloat16" || precision == "int8" ? kBFloat16 : kFloat16;
}

double ValueAt(const Tensor& tensor, int64_t index, DType dtype) {
  const double value = tensor.GetDouble(index);
  return tensor.dtype() == dtype ? value : RoundTo(dtype, value);
}

std::vector<double> ValuesOf(const Tensor& tensor, DType dtype) {
  std::vector<double> values(tensor.element_count());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = ValueAt(tensor, i, dtype);
  return values;
}

double RealDistance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kInfinity;
}

// Subtracts before converting, since a double cannot tell large 64-bit integers apart.
double IntegerDistance(DType dtype, int64_t a, int64_t b) {
  const auto bits_a = static_cast<uint64_t>(a);
  const auto bits_b = static_cast<uint64_t>(b);
  const bool a_is_less = dtype.is_signed() ? a < b : bits_a < bits_b;
  return static_cast<double>(a_is_less ? bits_b - bits_a : bits_a - bits_b);
}

Shape Unflatten(int64_t flat, const Shape& shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; flat /= shape[axis])
    index[axis] = flat % shape[axis];
  return index;
}

// A least-squares fit of errors to the signal.
class Regression {
 public:
  // `least` is the least signal that the dtype resolves well.
  void Add(double error, double signal, double least) {
    count_ += 1;
    errors_ += error;
    signals_ += signal;
    products_ += error * signal;
    squared_errors_ += error * error;
    squared_signals_ += signal * signal;
    squared_sizes_ += std::max(signal * signal, least * least);
    squared_roundings_ += std::pow(least / kLeastSignal / 2, 2);
  }

  Fit fit() const {
    if (squared_errors_ == 0) return {};
    if (squared_signals_ == 0) return {.error = std::sqrt(squared_errors_ / squared_sizes_)};
    const double gain = products_ / squared_signals_;
    const double scatter = std::max(squared_errors_ - gain * products_, 0.0) / squared_signals_;
    // Noise in the expected values themselves flattens the slope, by up to `scatter`.
    const double beyond_noise = gain < 0 ? std::min(gain + scatter, 0.0) : gain;
    return {.gain = beyond_noise,
            .offset = (errors_ - gain * signals_) / std::sqrt(count_ * squared_sizes_),
            .error = std::sqrt(squared_errors_ / squared_sizes_),
            .uncertainty =
                kStandardErrors *
                std::sqrt(std::max(scatter, squared_roundings_ / squared_signals_) / count_)};
  }

 private:
  double count_ = 0;
  double errors_ = 0;
  double signals_ = 0;
  double products_ = 0;
  double squared_errors_ = 0;
  double squared_signals_ = 0;
  double squared_sizes_ = 0;
  double squared_roundings_ = 0;
};

}  // namespace

void Report(const std::array<Fit, 2>& fits, v1::OutputCheck& check) {
  for (const Fit& fit : fits) {
    check.set_relative_error(std::max(check.relative_error(), fit.error));
    if (fit.has_gain()) check.set_gain(fit.gain);
    if (fit.has_offset()) check.set_offset(fit.offset);
  }
}

Expectation::Expectation(const Tensor& expected, DType dtype, Tolerances overrides)
    : expected_(expected),
      dtype_(dtype),
      overrides_(std::move(overrides)),
      computed_as_(ComputedAs(dtype, overrides_.precision)),
      values_(ValuesOf(expected, dtype)),
      scales_(values_, expected.shape(), computed_as_.is_half()) {}

double Expectation::LeastSignalAt(int64_t index) const {
  const DefaultTolerance usual = DefaultFor(computed_as_, overrides_.is_against_reference);
  return kLeastSignal * (usual.resolution * std::abs(values_[index]) + usual.least_atol);
}

double Expectation::SignalAt(int64_t index) const {
  return std::max(scales_.OverallAt(index).SignalAt(values_[index]), LeastSignalAt(index));
}

Expectation::Tolerance Expectation::ToleranceAt(int64_t index) const {
  const DefaultTolerance usual = DefaultFor(computed_as_, overrides_.is_against_reference);
  const Scale& scale = scales_[index];
  const double value = std::isfinite(values_[index]) ? values_[index] : 0;
  const double rtol = overrides_.rtol ? 0 : usual.rtol;
  const double atol = overrides_.atol ? 0 : usual.atol_fraction * scale.magnitude;
  const double sum = atol + rtol * std::abs(value);
  const double most =
      std::max(usual.signal_fraction * scale.SignalAt(value), usual.resolution * std::abs(value));
  const double cut = sum > most ? most / sum : 1;
  return {overrides_.rtol.value_or(cut * rtol),
          overrides_.atol.value_or(std::max(cut * atol, usual.least_atol))};
}

double Expectation::usual_rtol() const {
  return DefaultFor(computed_as_, overrides_.is_against_reference).rtol;
}

double Expectation::AllowedAt(int64_t index) const {
  if (!std::isfinite(values_[index])) return 0;
  const Tolerance tolerance = ToleranceAt(index);
  return tolerance.atol + tolerance.rtol * std::abs(values_[index]);
}

double Expectation::ErrorAt(const Tensor& found, int64_t index) const {
  return dtype_.is_float() ? RealDistance(ValueAt(found, index, dtype_), values_[index])
                           : IntegerDistance(dtype_, found.GetInt(index), expected_.GetInt(index));
}

std::array<Fit, 2> Expectation::FitsOf(const Tensor& found) const {
  Regression ordinary, huge;
  for (int64_t i = 0; i < size(); ++i) {
    const double error = ValueAt(found, i, dtype_) - values_[i];
    // The zeros of a sparse output would water down its errors.
    if (!std::isfinite(error) || (error == 0 && values_[i] == 0)) continue;
    const Scale& scale = scales_.OverallAt(i);
    const double signal = values_[i] - scale.offset;
    const double least = LeastSignalAt(i);
    const double unit =
        std::max({std::abs(signal), least, kMostLeverage * scale.spread, std::abs(error)});
    (scale.is_huge ? huge : ordinary).Add(error / unit, signal / unit, least / unit);
  }
  return {ordinary.fit(), huge.fit()};
}

v1::OutputCheck Expectation::Compare(const Tensor& found) const {
  double largest = 0;
  for (const double value : values_) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }

  v1::OutputCheck check;
  int64_t mismatches = 0;
  double max_error = 0;
  std::set<std::tuple<double, double, int64_t>, std::greater<>>
      worst;  // The error over its tolerance, the error, and -i.
  check.mutable_histogram()->Resize(std::size(kBinEnds) + 1, 0);
  for (int64_t i = 0; i < size(); ++i) {
    const double error = ErrorAt(found, i);
    ++(*check.mutable_histogram())[static_cast<int>(
        std::ranges::lower_bound(kBinEnds, error == 0 ? 0 : error / largest) - kBinEnds)];
    if (error == 0) continue;
    const double allowed = std::isfinite(error) ? AllowedAt(i) : 0;
    if (error > allowed) ++mismatches;
    max_error = std::max(max_error, error);
    const std::tuple rank(error / allowed, error, -i);
    if (worst.size() == kWorstElements && rank < *worst.rbegin()) continue;
    worst.insert(rank);
    if (worst.size() > kWorstElements) worst.erase(std::prev(worst.end()));
  }

  // In 16 bits, errors that are large taken together can be within the tolerance of each element.
  if (mismatches == 0 && computed_as_.is_half() && !overrides_.rtol && !overrides_.atol) {
    const std::array<Fit, 2> fits = FitsOf(found);
    if (std::ranges::any_of(fits, &Fit::is_large)) Report(fits, check);
  }

  *check.mutable_type() = ToProto(TensorType{dtype_, found.shape()});
  check.set_passed(mismatches == 0 && check.relative_error() == 0);
  check.set_mismatches(mismatches);
  check.set_max_abs_error(max_error);
  check.set_max_abs_expected(largest);
  const auto describe = [&](int64_t i, v1::ElementError& element) {
    for (const int64_t position : Unflatten(i, found.shape())) element.add_index(position);
    element.set_found(found.GetDouble(i));
    element.set_expected(values_[i]);
  };
  if (size() > 0) {
    const int64_t first = worst.empty() ? 0 : -std::get<2>(*worst.begin());
    describe(first, *check.mutable_worst());
    check.set_rtol(ToleranceAt(first).rtol);
    check.set_atol(ToleranceAt(first).atol);
  }
  for (const auto& [excess, error, negated] : worst) {
    if (excess > 1) describe(-negated, *check.add_worst_elements());
  }
  return check;
}

v1::OutputCheck Compare(const Tensor& found, const Tensor& expected, const Tolerances& overrides) {
  const DType dtype = found.dtype();
  // Rounding to a coded type would hide too much of a difference.
  const bool widened = dtype.is_float() && !dtype.is_coded() && expected.dtype() == kFloat64;
  if (found.shape() == expected.shape() && (dtype == expected.dtype() || widened))
    return Expectation(expected, dtype, overrides).Compare(found);
  v1::OutputCheck check;
  *check.mutable_type() = ToProto(found.type());
  check.set_type_mismatch(absl::StrCat("found ", found.type(), ", expected ", expected.type()));
  return check;
}

void MarkVacuous(v1::OutputCheck& output) {
  output.set_passed(false);
  output.set_is_vacuous(true);
  output.set_verdict(v1::OutputCheck::VERDICT_INCONCLUSIVE);
}

bool IsVacuous(const Tensor& values, DType dtype) {
  int64_t nans = 0;
  int64_t finite = 0;
  double last = 0;
  for (int64_t i = 0; i < values.element_count(); ++i) {
    const double value = ValueAt(values, i, dtype);
    if (std::isnan(value)) ++nans;
    if (!std::isfinite(value)) continue;
    if (finite++ > 0 && value != last) return false;
    last = value;
  }
  if (finite == 0) return values.element_count() > 0;
  return finite > 1 && 2 * nans >= values.element_count();
}

}  // namespace tenon::runner
