#include "compiler/onnx/ml/scores.h"

#include <algorithm>
#include <numbers>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/onnx/algorithms.h"
#include "compiler/onnx/ml/parameters.h"

namespace tenon::onnx_import {
namespace {

// With up to so many classes, comparing whole columns is faster than reducing each short row.
constexpr int64_t kFewClasses = 16;

// The inverse of the normal distribution, by Winitzki's formula for that of erf. It is off by up to
// 0.2%, and is what ONNX's reference and ONNX Runtime use.
Value Probit(const Value& p) {
  constexpr double kA = 0.147;
  const Value x = p * 2 - 1;
  const Value log = (0 - x * x).Apply("log1p");
  const Value b = log / 2 + 2 / (std::numbers::pi * kA);
  const Value root = (b * b - log / kA).Apply("sqrt");
  // Both are root - b. The first does not cancel where p is near a half.
  const Value size = (Where(0 < b, log / -kA / (root + b), root - b) * 2).Apply("sqrt");
  return Where(x < 0, 0 - size, size);
}

// A score that is about 0 stays 0, and takes no share.
Value SoftmaxOfNonzero(const Value& scores) {
  const Value is_zero = scores.Apply("abs") <= 1e-7;
  const Value peak = scores.Reduce("max", {1}, /*keeps_axes=*/true);
  const Value shares = Where(is_zero, 0, (scores - peak).Apply("exp"));
  return shares / shares.Reduce("sum", {1}, /*keeps_axes=*/true);
}

Value Label(Composer& composer, int64_t label) { return composer.Table(Shape(), Ints{label}); }

}  // namespace

Value RowsOf(Node& node, DType dtype) {
  const Value x = node[0];
  if (x.dtype().is_bool() || x.rank() < 1 || x.rank() > 2) {
    return node.Keep(
        InputError("it takes a matrix or a vector of numbers, and is given ", x.expr()->type));
  }
  return (x.rank() == 1 ? x.Unsqueeze(0) : x).Cast(dtype);
}

Value RowsOf(Node& node, int64_t features) {
  const Value x = RowsOf(node, kFloat32);
  const std::string message =
      absl::StrCat("it takes ", features, " features, and is given ", node[0].expr()->type);
  return x.Require(IsEqual(x.extent(1), features), message).WithExtent(1, features);
}

Transform TransformOf(Node& node) {
  const std::vector<std::string> names = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  return static_cast<Transform>(std::ranges::find(names, node.Choice("post_transform", names)) -
                                names.begin());
}

Value Transformed(const Value& scores, Transform transform) {
  if (scores.extent(1) == 1 && transform != Transform::kProbit) return scores;
  switch (transform) {
    case Transform::kNone:
      break;
    case Transform::kSoftmax:
      return scores.Apply("nn.softmax");
    case Transform::kLogistic:
      return scores.Apply("sigmoid");
    case Transform::kSoftmaxZero:
      return SoftmaxOfNonzero(scores);
    case Transform::kProbit:
      return Probit(scores);
  }
  return scores;
}

Value TwoClassScores(const Value& score, Transform transform, bool is_probability) {
  if (transform == Transform::kLogistic)
    return Concatenate({(0 - score).Apply("sigmoid"), score.Apply("sigmoid")}, 1);
  if (transform == Transform::kProbit) return Probit(Concatenate({1 - score, score}, 1));
  return Concatenate({(is_probability ? 1 : 0) - score, score}, 1);
}

Ints LabelsOf(Node& node, const std::string& name) {
  RefuseStrings(node, "classlabels_strings");
  Ints labels = node.List(name);
  if (!labels.empty()) return labels;
  node.Fail(InputError("it has no ", name));
  return {0};
}

Value LabelOfBest(const Value& scores, const Ints& labels) {
  Composer& composer = scores.composer();
  const int64_t count = std::ssize(labels);
  if (count < 2 || count > kFewClasses)
    return composer.Table({count}, labels).Take(0, ArgExtreme(scores, "max", 1).Squeeze(1));
  Value best = scores.At(1, 0);
  Value label = Label(composer, labels[0]);
  for (int64_t i = 1; i < count; ++i) {
    const Value score = scores.At(1, i);
    const Value wins = best < score;
    label = Where(wins, Label(composer, labels[i]), label);
    best = Where(wins, score, best);
  }
  return label;
}

Value LabelOfTwo(const Value& is_second, const Ints& labels) {
  if (labels.size() != 2) return is_second.Squeeze(1).Cast(kInt64);
  Composer& composer = is_second.composer();
  return Where(is_second.Squeeze(1), Label(composer, labels[1]), Label(composer, labels[0]));
}

}  // namespace tenon::onnx_import
