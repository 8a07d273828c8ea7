#include "runner/executor/verdict.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include "tenon/v1/job.pb.h"

namespace tenon::runner {
namespace {

using Check = v1::OutputCheck;

// Over the 90th percentile of a witness's errors. For normal errors, that is 6.6 deviations.
constexpr double kMargin = 4;
// Over the 99th of those that are small but not zero. Most of the values of a quantised or a
// saturated output have no error at all.
constexpr double kMarginOfTail = 2.5;
// Over the furthest that nudges move one element.
constexpr double kMarginOfMoves = 2;

// As shares of the signal. An error of up to kMostBias is small. A larger one, as a deep int8
// network has, is small only if a witness's is nearly as large.
constexpr double kMostError = 0.1;
constexpr double kErrorOverWitness = 1.5;
constexpr double kOffsetOverWitness = 3;

// More mismatches than this are no accident of rounding.
constexpr int64_t kElementsForEachTie = 100;
constexpr int64_t kFewTies = 4;
// A tie moves the reference this many times as far as rounding does.
constexpr double kJump = 4;

constexpr uint32_t kFineTurns = 8;
constexpr uint32_t kCoarseTurns = 4;

double Percentile(std::vector<double>& values, int percent) {
  if (values.empty()) return 0;
  const auto place = values.begin() + (std::ssize(values) - 1) * percent / 100;
  std::ranges::nth_element(values, place);
  return *place;
}

// Errors of a witness, and what they allow. Not their maximum, which may be the jump of a tie.
class Errors {
 public:
  void Add(double error, bool is_small) {
    all_.push_back(error);
    if (is_small && error > 0) tail_.push_back(error);
  }

  double Allowance() {
    return std::max(kMargin * Percentile(all_, 90), kMarginOfTail * Percentile(tail_, 99));
  }

 private:
  std::vector<double> all_;
  std::vector<double> tail_;
};

// How much rounding a model has, as witnesses show it: other right ways to compute the output.
class Noise {
 public:
  explicit Noise(const Expectation& reference)
      : reference_(reference), classes_(reference.scales().class_count()) {}

  void Add(const Tensor& witness) {
    const Scales& scales = reference_.scales();
    std::vector<Errors> absolute(classes_.size()), relative(classes_.size());
    Errors pooled;
    for (int64_t i = 0; i < reference_.size(); ++i) {
      const double error = reference_.ErrorAt(witness, i);
      const double size = std::abs(reference_[i]);
      if (!std::isfinite(error + size) || error + size == 0) continue;
      const bool is_small = error <= kMostError * reference_.SignalAt(i);
      const Scale& scale = scales[i];
      // The errors of large values may grow with them, and must not excuse small ones.
      if (size > std::abs(scale.offset) + scale.spread) {
        relative[scales.ClassOf(i)].Add(error / size, is_small);
        continue;
      }
      absolute[scales.ClassOf(i)].Add(error, is_small);
      if (scale.magnitude > 0 && !scale.is_huge) pooled.Add(error / scale.magnitude, is_small);
    }
    for (size_t i = 0; i < classes_.size(); ++i) {
      classes_[i].absolute = std::max(classes_[i].absolute, absolute[i].Allowance());
      classes_[i].relative = std::max(classes_[i].relative, relative[i].Allowance());
    }
    pooled_ = std::max(pooled_, pooled.Allowance());
    for (const Fit& fit : reference_.FitsOf(witness)) {
      error_ = std::max(error_, fit.error);
      offset_ = std::max(offset_, std::abs(fit.offset));
    }
  }

  // Winograd's method and TF32 round more than the plain model does, and spread that over large and
  // small values alike. So a result whose errors together are within rtol is a witness too, though
  // only to what most of its elements show.
  void AddResult(const Tensor& found) {
    for (const Fit& fit : reference_.FitsOf(found)) {
      if (fit.error > reference_.usual_rtol()) return;
    }
    std::vector<double> shares;
    for (int64_t i = 0; i < reference_.size(); ++i) {
      const Scale& scale = reference_.scales().OverallAt(i);
      const double error = reference_.ErrorAt(found, i);
      if (reference_[i] != 0 && std::isfinite(reference_[i] + error) && !scale.is_huge &&
          scale.magnitude > 0)
        shares.push_back(error / scale.magnitude);
    }
    spread_by_result_ = kMargin * Percentile(shares, 90);
  }

  double AllowedAt(int64_t index) const {
    if (!std::isfinite(reference_[index])) return 0;
    const Scale& scale = reference_.scales()[index];
    const Class& own = classes_[reference_.scales().ClassOf(index)];
    const double by_result =
        std::min(spread_by_result_ * reference_.scales().OverallAt(index).magnitude,
                 kMostBias * scale.SignalAt(reference_[index]));
    return std::max({by_result, own.absolute, own.relative * std::abs(reference_[index]),
                     scale.is_huge ? 0 : pooled_ * scale.magnitude});
  }

  // Whether it could hide a wrong element.
  bool drowns_signal() const { return error_ > 2 * kMostError; }

  // Whether errors with this fit are small beside the signal, and lean no way.
  bool Admits(const Fit& fit) const {
    const auto most = [](double shown) { return std::clamp(shown, kMostBias, kMostError); };
    // Errors of a few units of the last place can tilt a signal that is hardly more.
    const double chance = fit.error <= kMostBias ? fit.uncertainty : 0;
    return std::abs(fit.gain) <= kMostBias + chance &&
           std::abs(fit.offset) <= most(kOffsetOverWitness * offset_) &&
           fit.error <= (drowns_signal() ? kMostBias : most(kErrorOverWitness * error_));
  }

 private:
  struct Class {
    double absolute = 0;
    double relative = 0;  // As the probabilities of a softmax err.
  };

  const Expectation& reference_;
  std::vector<Class> classes_;   // By Scales::ClassOf.
  double pooled_ = 0;            // Of Scale::magnitude. A class may be too small to show its own.
  double spread_by_result_ = 0;  // Of the overall Scale::magnitude.
  double error_ = 0;             // The largest of the witnesses' Fit::error.
  double offset_ = 0;            // And of their Fit::offset.
};

// How some values stand to the reference, the best first.
enum class Standing : uint8_t { kRounding, kTie, kUnclear, kFar };

class Assessment {
 public:
  Assessment(const Witnesses& output, const Tensor& values, Tolerances tolerances)
      : output_(output),
        values_(values),
        reference_(output.reference, output.found.dtype(), std::move(tolerances)),
        noise_(reference_) {}

  Standing Run() {
    const Check check = reference_.Compare(values_);
    if (check.passed()) return Standing::kRounding;
    if (IsMeasure() && Fits(&output_.plain)) noise_.Add(output_.plain);
    if (&values_ == &output_.found) noise_.AddResult(values_);
    if (IsRounding(values_)) return Standing::kRounding;

    if (IsMeasure() && IsQuantised()) {
      for (uint32_t turn = 0; turn < kCoarseTurns; ++turn) {
        if (const Tensor* other = output_.neighbour({.is_coarse = true, .turn = turn}); Fits(other))
          noise_.Add(*other);
      }
      if (IsRounding(values_)) return Standing::kRounding;
    }

    const int64_t unexplained = CountUnexplained(values_);
    const int64_t few = std::max(kFewTies, reference_.size() / kElementsForEachTie);
    if (unexplained > few || (unexplained == 0 && std::cmp_greater(check.mismatches(), few)))
      return UnclearOrFar(values_);
    return WithNeighbours();
  }

 private:
  // Unlike an index or a count, it can be nearly right. Integers of 8 bits are quantised values.
  bool IsMeasure() const {
    const DType dtype = output_.found.dtype();
    return dtype.is_float() || (dtype.is_integer() && dtype.bits == 8);
  }

  bool Fits(const Tensor* other) const {
    return other != nullptr && other->shape() == values_.shape();
  }

  bool IsExplained(const Tensor& values, int64_t index) const {
    return reference_.ErrorAt(values, index) <=
               reference_.AllowedAt(index) + noise_.AllowedAt(index) ||
           unstable_.contains(index);
  }

  int64_t CountUnexplained(const Tensor& values) const {
    int64_t count = 0;
    for (int64_t i = 0; i < reference_.size(); ++i) count += IsExplained(values, i) ? 0 : 1;
    return count;
  }

  bool IsSmall(const Tensor& values, int64_t index) const {
    const double error = reference_.ErrorAt(values, index);
    return error == 0 ||
           error <= reference_.AllowedAt(index) + kMostBias * reference_.SignalAt(index);
  }

  bool IsRounding(const Tensor& values) const {
    for (int64_t i = 0; i < reference_.size(); ++i) {
      if (!IsExplained(values, i)) return false;
      // These two would explain an error of any size.
      if ((noise_.drowns_signal() || unstable_.contains(i)) && !IsSmall(values, i)) return false;
    }
    return std::ranges::all_of(reference_.FitsOf(values),
                               [&](const Fit& fit) { return noise_.Admits(fit); });
  }

  // In a quantised network, one value that rounds the other way moves many after it, so two right
  // results may differ by far more than the plain model happens to. Opposite nudges move a smooth
  // function's output in opposite ways, and such a network's in unrelated ones.
  bool IsQuantised() const {
    const Tensor* up = output_.neighbour({.is_coarse = true, .turn = 0});
    const Tensor* down = output_.neighbour({.is_coarse = true, .turn = 1});
    if (!Fits(up) || !Fits(down)) return false;
    int64_t moved = 0;
    int64_t jumped = 0;
    for (int64_t i = 0; i < reference_.size(); ++i) {
      const double a = up->GetDouble(i) - output_.reference.GetDouble(i);
      const double b = down->GetDouble(i) - output_.reference.GetDouble(i);
      if (!std::isfinite(a + b) || (a == 0 && b == 0)) continue;
      ++moved;
      if (2 * std::abs(a + b) > std::abs(a - b)) ++jumped;
    }
    return 2 * jumped > moved;
  }

  // Looks at the few elements that are in doubt, one by one.
  Standing WithNeighbours() {
    Tensor settled = values_;  // With the reference's value for each tie.
    bool has_tie = false;
    for (int64_t i = 0; i < reference_.size(); ++i) {
      const double error = reference_.ErrorAt(values_, i);
      if (error <= reference_.AllowedAt(i)) continue;
      if (IsTie(i)) {
        has_tie = true;
        settled.dtype().is_float() ? settled.SetDouble(i, reference_[i])
                                   : settled.SetInt(i, output_.reference.GetInt(i));
      } else if (IsMeasure() && !IsExplained(values_, i) &&
                 error <= reference_.AllowedAt(i) + kMarginOfMoves * FurthestMove(i)) {
        unstable_.insert(i);
      }
    }
    if (!IsRounding(settled)) return UnclearOrFar(settled);
    return has_tie ? Standing::kTie : Standing::kRounding;
  }

  // Whether a nudge makes the reference jump to this element's value. A function that is merely
  // steep moves as far for the opposite nudge.
  bool IsTie(int64_t index) const {
    for (uint32_t turn = 0; turn < kFineTurns; ++turn) {
      const Tensor* other = output_.neighbour({.turn = turn});
      const Tensor* opposite = output_.neighbour({.turn = turn ^ 1});
      if (!Fits(other) || !Fits(opposite) || !AreAlike(*other, index)) continue;
      const double move = reference_.ErrorAt(*other, index);
      if (!values_.dtype().is_float() ||
          move > kJump * (reference_.ErrorAt(*opposite, index) + reference_.AllowedAt(index)))
        return true;
    }
    return false;
  }

  double FurthestMove(int64_t index) const {
    double furthest = 0;
    for (uint32_t turn = 0; turn < kFineTurns; ++turn) {
      if (const Tensor* other = output_.neighbour({.turn = turn}); Fits(other))
        furthest = std::max(furthest, reference_.ErrorAt(*other, index));
    }
    return furthest;
  }

  // Whether `other` has this element's value.
  bool AreAlike(const Tensor& other, int64_t index) const {
    if (!values_.dtype().is_float()) return other.GetInt(index) == values_.GetInt(index);
    const DType dtype = output_.found.dtype();
    const double a = RoundTo(dtype, other.GetDouble(index));
    const double b = RoundTo(dtype, values_.GetDouble(index));
    return a == b || (std::isnan(a) && std::isnan(b)) ||
           std::abs(a - b) <= reference_.AllowedAt(index);
  }

  // For values that are not rounding. Where the plain model has them too, it may overflow, or the
  // code generator may be wrong.
  Standing UnclearOrFar(const Tensor& values) const {
    for (int64_t i = 0; i < reference_.size(); ++i) {
      if (!IsExplained(values, i) && !(Fits(&output_.plain) && AreAlike(output_.plain, i)))
        return Standing::kFar;
    }
    return Standing::kUnclear;
  }

  const Witnesses& output_;
  const Tensor& values_;
  const Expectation reference_;
  Noise noise_;
  std::set<int64_t> unstable_;  // Elements whose errors only the moves of the reference explain.
};

Standing StandingOf(const Witnesses& output, const Tensor& values, const std::string& precision) {
  if (values.shape() != output.reference.shape()) return Standing::kFar;
  return Assessment(output, values,
                    {.precision = precision, .is_against_reference = &values == &output.found})
      .Run();
}

// Describes the errors that the check found.
void Measure(const Witnesses& output, const Tolerances& tolerances, Check& check) {
  const Tensor& wanted = output.expected != nullptr ? *output.expected : output.reference;
  if (!check.type_mismatch().empty() || output.plain.shape() != output.reference.shape()) return;
  Report(Expectation(wanted, output.found.dtype(), tolerances).FitsOf(output.found), check);
  if (!output.found.dtype().is_float()) return;
  std::vector<double> errors;
  for (int64_t i = 0; i < output.plain.element_count(); ++i) {
    const double error = std::abs(output.plain.GetDouble(i) - output.reference.GetDouble(i));
    if (std::isfinite(error)) errors.push_back(error);
  }
  check.set_plain_error(Percentile(errors, 90));
}

Check::Verdict VerdictOf(const Witnesses& output, const Tolerances& tolerances,
                         const Check& check) {
  const Standing own = StandingOf(output, output.found, tolerances.precision);
  if (own == Standing::kFar) return Check::VERDICT_DIFFERENCE;
  if (own == Standing::kUnclear) return Check::VERDICT_INCONCLUSIVE;
  if (!check.type_mismatch().empty()) return Check::VERDICT_SUSPECT_EXPECTED;
  const Standing expected = output.expected == nullptr
                                ? Standing::kRounding
                                : StandingOf(output, *output.expected, tolerances.precision);
  if (expected == Standing::kFar) return Check::VERDICT_SUSPECT_EXPECTED;
  if (expected == Standing::kUnclear) return Check::VERDICT_INCONCLUSIVE;
  if (own == Standing::kTie || expected == Standing::kTie) return Check::VERDICT_TIE;
  // Each may lean a little, in opposite ways.
  return check.gain() == 0 ? Check::VERDICT_ROUNDING : Check::VERDICT_INCONCLUSIVE;
}

}  // namespace

void Judge(const Witnesses& output, const Tolerances& tolerances, Check& check) {
  Measure(output, tolerances, check);
  check.set_verdict(VerdictOf(output, tolerances, check));
  check.set_passed(
      !tolerances.rtol && !tolerances.atol &&
      (check.verdict() == Check::VERDICT_ROUNDING || check.verdict() == Check::VERDICT_TIE));
}

}  // namespace tenon::runner
