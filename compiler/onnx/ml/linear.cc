// Linear classifiers and regressors.

#include <algorithm>

#include "base/status.h"
#include "compiler/onnx/ml/converters.h"
#include "compiler/onnx/ml/parameters.h"
#include "compiler/onnx/ml/scores.h"

namespace tenon::onnx_import {
namespace {

// From so many features on, one sum along each row is faster than a matrix product, most of whose
// tile would be padding.
constexpr int64_t kManyFeatures = 512;

// Whether the second half of the numbers is the negative of the first, as a model of two classes
// usually has it.
bool IsMirrored(const Doubles& numbers) {
  const auto middle = numbers.begin() + std::ssize(numbers) / 2;
  return std::equal(numbers.begin(), middle, middle, numbers.end(),
                    [](double first, double second) { return first == -second; });
}

Value Products(const Value& x, const Value& weights, const Doubles& coefficients) {
  const bool has_one_sum =
      weights.extent(0) == 1 || (weights.extent(0) == 2 && IsMirrored(coefficients));
  if (!has_one_sum || weights.FixedExtent(1) < kManyFeatures) return x.Apply("nn.dense", {weights});
  const Value sum = (x * weights.At(0, 0)).Reduce("sum", {1}, /*keeps_axes=*/true);
  return weights.extent(0) == 1 ? sum : Concatenate({sum, 0 - sum}, 1);
}

Value LinearScores(Node& node, int64_t columns, const Doubles& intercepts) {
  const Doubles coefficients = NumbersOf(node, "coefficients");
  const int64_t features = std::max<int64_t>(std::ssize(coefficients) / columns, 1);
  const Value weights = Weight(node, "coefficients", coefficients, {kFloat32, {columns, features}});
  Value scores = Products(RowsOf(node, features), weights, coefficients);
  if (intercepts.empty()) return scores;
  return scores + Weight(node, "intercepts", intercepts, {kFloat32, {columns}});
}

Built LinearRegressor(Node& node) {
  const int64_t targets = node.Int("targets", 1);
  if (targets < 1) return InputError("it must have at least one target");
  return Transformed(LinearScores(node, targets, NumbersOf(node, "intercepts")), TransformOf(node));
}

Built LinearClassifier(Node& node) {
  node.Ignore("multi_class");  // It says how the model was trained.
  const Ints labels = LabelsOf(node, "classlabels_ints");
  const Transform transform = TransformOf(node);
  const Doubles intercepts = NumbersOf(node, "intercepts");
  const bool has_one_score = intercepts.size() == 1 && labels.size() <= 2;
  const Value scores = LinearScores(node, has_one_score ? 1 : std::ssize(labels), intercepts);
  if (scores.extent(1) != 1)
    return Outputs({LabelOfBest(scores, labels), Transformed(scores, transform)});
  return Outputs({LabelOfTwo(0 < scores, labels),
                  labels.size() == 2 ? TwoClassScores(scores, transform, /*is_probability=*/true)
                                     : Transformed(scores, transform)});
}

}  // namespace

Converters LinearModelConverters() {
  return {
      {"LinearClassifier", 1, 1, LinearClassifier},
      {"LinearRegressor", 1, 1, LinearRegressor},
  };
}

}  // namespace tenon::onnx_import
