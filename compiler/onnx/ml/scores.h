#ifndef TENON_COMPILER_ONNX_ML_SCORES_H_
#define TENON_COMPILER_ONNX_ML_SCORES_H_

// What linear models, support vector machines and trees have in common: rows of features go in, and
// scores and labels come out. Scores are [rows, columns]. As in value.h, an error stays in the
// node.

#include <cstdint>
#include <string>

#include "compiler/onnx/node.h"

namespace tenon::onnx_import {

// The node's input as a matrix of this dtype. A vector is one row.
Value RowsOf(Node& node, DType dtype);
// The same in float32, for a model that takes exactly so many features.
Value RowsOf(Node& node, int64_t features);

// In the order of TreeEnsemble's numbers for them.
enum class Transform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

// From an attribute post_transform that is text.
Transform TransformOf(Node& node);

// Only the probit changes a single column.
Value Transformed(const Value& scores, Transform transform);

// The scores of two classes, from one column for the second. The first has 1 - score if that
// `is_probability`, and otherwise -score. Softmaxes change neither.
Value TwoClassScores(const Value& score, Transform transform, bool is_probability);

// The labels of a classifier, which are the attribute `name`. There is at least one.
Ints LabelsOf(Node& node, const std::string& name);

// For each row, the label of its first greatest score.
Value LabelOfBest(const Value& scores, const Ints& labels);
// For each row of one column, the second of two labels if it is true. Other counts give 1 and 0.
Value LabelOfTwo(const Value& is_second, const Ints& labels);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_ML_SCORES_H_
