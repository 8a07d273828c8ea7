// How large the elements of an output are, as a yardstick for their errors.
//
// No one number will do. Logits may be masked at -1e9, a signal of 1 may ride on an offset of 1000,
// and one row may be a million times another. So the elements are sorted into classes, each with a
// scale of its own:
//
// 1. The magnitudes are cut into bands, below a run of masks and at any wide gap.
// 2. The slices of one axis, or the rows, are compared with the whole: whichever of those explains
//    most about the magnitudes. One that is unlike the whole gets bands of its own.

#ifndef TENON_RUNNER_EXECUTOR_SCALE_H_
#define TENON_RUNNER_EXECUTOR_SCALE_H_

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "base/tensor.h"

namespace tenon::runner {

struct Scale {
  // The part of a value that an error must be small beside.
  double SignalAt(double value) const { return std::abs(value - offset) + spread; }

  // The largest magnitude, but for outliers. A sum's rounding error follows the size of its terms,
  // however small the result, and this stands for those.
  double magnitude = 0;
  double offset = 0;     // The median, if the values lie close around it. Otherwise 0.
  double spread = 0;     // Their median distance from `offset`.
  bool is_huge = false;  // Whether a band of far smaller values lies below, as under a mask.
};

class Scales {
 public:
  // Any value may be infinite or NaN, and then has no bearing on a scale. Values that were computed
  // in 16 bits err too much for a slice to have an offset of its own.
  Scales(std::span<const double> values, const Shape& shape, bool is_half);

  size_t class_count() const { return classes_.size(); }
  size_t ClassOf(int64_t index) const { return class_of_[index]; }
  const Scale& operator[](int64_t index) const { return classes_[class_of_[index]]; }
  // The scale of an element's band in the whole output, whatever its slice.
  const Scale& OverallAt(int64_t index) const { return classes_[band_of_[index]]; }

 private:
  std::vector<Scale> classes_;
  std::vector<uint32_t> class_of_;
  std::vector<uint32_t> band_of_;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_SCALE_H_
