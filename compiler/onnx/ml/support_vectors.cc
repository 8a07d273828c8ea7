// Support vector machines, in LIBSVM's form. One without support vectors is a linear model.

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "compiler/onnx/ml/converters.h"
#include "compiler/onnx/ml/parameters.h"
#include "compiler/onnx/ml/scores.h"

namespace tenon::onnx_import {
namespace {

// The tables of pairs grow with the square of this.
constexpr int64_t kMaxClasses = 4096;
// No pair's probability is nearer than this to 0 or to 1.
constexpr double kLeastProbability = 1e-7;

// [rows, count]: the kernel function of each row and each support vector.
Value Similarities(Node& node, int64_t count) {
  const std::string kernel = node.Choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  Doubles parameters = NumbersOf(node, "kernel_params");
  if (parameters.empty()) parameters.resize(3);
  if (parameters.size() != 3)
    return node.Keep(InputError("its kernel_params must be gamma, coef0 and degree"));
  const double gamma = parameters[0];
  const Doubles numbers = NumbersOf(node, "support_vectors");
  const int64_t features = std::max<int64_t>(std::ssize(numbers) / count, 1);
  const Value vectors = Weight(node, "support_vectors", numbers, {kFloat32, {count, features}});
  const Value x = RowsOf(node, features);
  if (kernel == "RBF") {
    // As a matrix product, the distance of two near points far from zero would be lost.
    const Value difference = x.Widen(1) - vectors.Transpose({1, 0});
    return ((difference * difference).Reduce("sum", {1}) * -gamma).Apply("exp");
  }
  Value products = x.Apply("nn.dense", {vectors});
  if (kernel == "LINEAR") return products;
  const Value base = products * gamma + parameters[1];
  if (kernel == "SIGMOID") return base.Apply("tanh");
  if (parameters[2] == 2) return base * base;
  return parameters[2] == 3 ? base * base * base : Apply("power", base, parameters[2]);
}

// A sum for each row of the coefficients, over the support vectors, or if there are none, over the
// features. All have the first of rho added.
Value WeightedSums(Node& node, int64_t vector_count, int64_t columns) {
  const Doubles coefficients = NumbersOf(node, "coefficients");
  const Doubles rho = NumbersOf(node, "rho");
  if (rho.empty()) return node.Keep(InputError("it has no rho"));
  if (vector_count == 0) {
    for (const char* name : {"kernel_type", "kernel_params", "support_vectors"}) node.Ignore(name);
  }
  const int64_t depth =
      vector_count > 0 ? vector_count : std::max<int64_t>(std::ssize(coefficients) / columns, 1);
  const Value weights = Weight(node, "coefficients", coefficients, {kFloat32, {columns, depth}});
  const Value terms = vector_count > 0 ? Similarities(node, depth) : RowsOf(node, depth);
  return terms.Apply("nn.dense", {weights}) + rho[0];
}

Built SvmRegressor(Node& node) {
  const int64_t count = node.Int("n_supports", 0);
  if (count < 0) return InputError("its n_supports is negative");
  // ONNX Runtime applies none.
  TransformOf(node);
  const Value y = WeightedSums(node, count, 1);
  return node.Flag("one_class") ? Where(0 < y, y.Like(1), -1) : y;
}

// Every two classes have a contest, in the order (0, 1), (0, 2), ..., (1, 2), ... A positive
// decision is a vote for the first of the two.
class Contests {
 public:
  Contests(Node& node, int64_t classes)
      : node_(node), classes_(classes), count_(classes * (classes - 1) / 2) {}

  // [rows, contests]. The support vectors of a class have a coefficient for each of its rivals.
  Value Decisions(const Ints& vector_counts) const {
    const int64_t total = std::reduce(vector_counts.begin(), vector_counts.end());
    const int64_t rivals = classes_ - 1;
    const Value coefficients = Parameter("coefficients", {rivals, total});
    Value rho = Parameter("rho", {count_});
    const Value similarities = Similarities(node_, total);
    if (!node_.status().ok()) return rho;
    if (classes_ == 2) return similarities.Apply("nn.dense", {coefficients}) + rho;
    Values parts;
    int64_t start = 0;
    for (const int64_t count : vector_counts) {
      parts.push_back(similarities.Part(1, start, count)
                          .Apply("nn.dense", {coefficients.Part(1, start, count)}));
      start += count;
    }
    Ints of_first;
    Ints of_second;
    for (int64_t first = 0; first < classes_; ++first) {
      for (int64_t second = first + 1; second < classes_; ++second) {
        of_first.push_back(first * rivals + second - 1);
        of_second.push_back(second * rivals + first);
      }
    }
    const Value sums = Concatenate(parts, 1);
    return sums.Take(1, node_.Table({count_}, of_first)) +
           sums.Take(1, node_.Table({count_}, of_second)) + rho;
  }

  // [rows, classes]
  Value Votes(const Value& decisions) const {
    return Matches((0 < decisions).Cast(kFloat32)).Reduce("sum", {2});
  }

  // [rows, classes]
  Value Probabilities(const Value& decisions) const {
    const Value odds = decisions * Parameter("prob_a", {count_}) + Parameter("prob_b", {count_});
    const Value chances =
        Min(Max((0 - odds).Apply("sigmoid"), kLeastProbability), 1 - kLeastProbability);
    return Matches(chances).Apply("couple_pairs");
  }

 private:
  Value Parameter(const std::string& name, const Shape& shape) const {
    return Weight(node_, name, NumbersOf(node_, name), {kFloat32, shape});
  }

  // [rows, classes, classes]: each class's share of its contest with each other, given the shares
  // of the first classes.
  Value Matches(const Value& shares) const {
    Ints contests(classes_ * classes_);
    int64_t contest = 0;
    for (int64_t first = 0; first < classes_; ++first) {
      for (int64_t second = first + 1; second < classes_; ++second)
        contests[first * classes_ + second] = contests[second * classes_ + first] = contest++;
    }
    const Value share = shares.Take(1, node_.Table({classes_, classes_}, contests));
    const Value rival = node_.Ramp(classes_);
    const Value own = rival.Widen(1);
    return Where(own < rival, share, Where(rival < own, 1 - share, 0));
  }

  Node& node_;
  int64_t classes_;
  int64_t count_;
};

Built SvmClassifier(Node& node) {
  const Ints labels = LabelsOf(node, "classlabels_ints");
  const int64_t classes = std::ssize(labels);
  const Transform transform = TransformOf(node);
  const bool has_probabilities =
      NumbersOf(node, "prob_a").size() + NumbersOf(node, "prob_b").size() > 0;
  const Ints counts = node.List("vectors_per_class");
  if (std::ranges::all_of(counts, [](int64_t count) { return count == 0; })) {
    const Value scores = WeightedSums(node, 0, classes);
    Value label = LabelOfBest(scores, labels);
    if (classes == 2 && !has_probabilities) {
      // ONNX Runtime takes any good score as one for the second class.
      const auto is_negative = [](double coefficient) { return coefficient < 0; };
      const bool is_signed = std::ranges::any_of(NumbersOf(node, "coefficients"), is_negative);
      const Value best = scores.Reduce("max", {1});
      label = Where(is_signed ? 0 < best : 0.5 <= best, node.Table(Shape(), {labels[1]}), label);
    }
    return Outputs({label, Transformed(scores, transform)});
  }
  if (classes > kMaxClasses) return Unsupported("it has more than ", kMaxClasses, " classes");
  if (classes < 2 || counts.size() != labels.size() || std::ranges::min(counts) < 0 ||
      std::ranges::max(counts) > INT32_MAX) {
    return InputError("its vectors_per_class must be a count for each of at least two classes");
  }
  const Contests contests(node, classes);
  const Value decisions = contests.Decisions(counts);
  TENON_RETURN_IF_ERROR(node.status());
  const Value label = classes == 2 ? LabelOfTwo(~(0 < decisions), labels)
                                   : LabelOfBest(contests.Votes(decisions), labels);
  if (has_probabilities)
    return Outputs({label, Transformed(contests.Probabilities(decisions), transform)});
  if (classes > 2) return Outputs({label, Transformed(decisions, transform)});
  return Outputs({label, TwoClassScores(decisions, transform, transform != Transform::kNone)});
}

}  // namespace

Converters SupportVectorConverters() {
  return {
      {"SVMClassifier", 1, 1, SvmClassifier},
      {"SVMRegressor", 1, 1, SvmRegressor},
  };
}

}  // namespace tenon::onnx_import
