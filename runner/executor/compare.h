#ifndef TENON_RUNNER_EXECUTOR_COMPARE_H_
#define TENON_RUNNER_EXECUTOR_COMPARE_H_

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "runner/executor/scale.h"

namespace tenon::v1 {
class OutputCheck;
}  // namespace tenon::v1

namespace tenon::runner {

// What a job overrides. Otherwise rtol follows the dtype, and atol is a fraction, which follows the
// dtype too, of each element's Scale::magnitude. Both are 0 for integers and bools.
struct Tolerances {
  std::optional<double> rtol;
  std::optional<double> atol;
  // See CompileSpec.precision. It stands in for the dtype of a float32 output.
  std::string precision;
  // The reference has no error of its own, so less is allowed.
  bool is_against_reference = false;
};

// The most gain or offset that rounding may seem to have, as a share of the signal; and the most
// error, unless the model is shown to round more.
inline constexpr double kMostBias = 0.03;

// The errors of many elements, as shares of the root mean square of their signal.
struct Fit {
  bool has_gain() const { return std::abs(gain) > kMostBias + uncertainty; }
  bool has_offset() const { return std::abs(offset) > kMostBias + uncertainty; }
  bool is_large() const { return has_gain() || has_offset() || error > kMostBias; }

  double gain = 0;    // 0.05 if the values are 5% further from their offset than expected.
  double offset = 0;  // The mean of what the gain leaves.
  double error = 0;   // The root mean square of the whole error.
  // How much gain or offset the scatter of so few elements may give by chance.
  double uncertainty = 0;
};

// Sets the check's relative error, and any gain or offset that is more than chance.
void Report(const std::array<Fit, 2>& fits, v1::OutputCheck& check);

// The values that one output should have, and how far each may be from that.
class Expectation {
 public:
  // `expected` must outlive this. It is of `dtype`, or is float64 and is rounded to that.
  Expectation(const Tensor& expected, DType dtype, Tolerances overrides);

  int64_t size() const { return std::ssize(values_); }
  double operator[](int64_t index) const { return values_[index]; }
  const Scales& scales() const { return scales_; }

  // What an error must be small beside: the distance from any offset, but no less than some units
  // of the value's last place.
  double SignalAt(int64_t index) const;
  // The default rtol.
  double usual_rtol() const;
  // atol + rtol * |expected|.
  double AllowedAt(int64_t index) const;

  // The rest take a tensor of the expected shape. This is 0 for the same infinity or two NaNs, and
  // infinite for any other pair that is not finite.
  double ErrorAt(const Tensor& found, int64_t index) const;
  // Of the ordinary elements, and of the huge ones, which would hide those.
  std::array<Fit, 2> FitsOf(const Tensor& found) const;
  // Leaves the name unset. It passes if every element does and, with no tolerance overridden, the
  // errors together are within kMostBias.
  v1::OutputCheck Compare(const Tensor& found) const;

 private:
  struct Tolerance {
    double rtol = 0;
    double atol = 0;
  };
  Tolerance ToleranceAt(int64_t index) const;
  double LeastSignalAt(int64_t index) const;

  const Tensor& expected_;
  const DType dtype_;
  const Tolerances overrides_;
  const DType computed_as_;
  const std::vector<double> values_;
  const Scales scales_;
};

// As Expectation::Compare, but it reports types that differ. float64 may be expected of any
// floating-point output.
v1::OutputCheck Compare(const Tensor& found, const Tensor& expected, const Tolerances& overrides);

// Whether agreeing with `values`, rounded to `dtype`, would show nothing: none is finite, or half
// are NaN and the finite ones are several copies of one number, such as a padding.
bool IsVacuous(const Tensor& values, DType dtype);
// For an output that agrees with such values: it does not pass, and is inconclusive.
void MarkVacuous(v1::OutputCheck& output);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_COMPARE_H_
