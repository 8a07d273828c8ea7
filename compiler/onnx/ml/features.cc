// The operators that prepare a model's features, and ZipMap, which names its scores.

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/onnx/ml/converters.h"
#include "compiler/onnx/ml/parameters.h"
#include "compiler/onnx/ml/scores.h"

namespace tenon::onnx_import {
namespace {

Tensor VectorOf(DType dtype, const Doubles& numbers) {
  return Tensor::FromDoubles({dtype, {std::ssize(numbers)}}, numbers);
}

Tensor VectorOf(DType dtype, const Ints& numbers) {
  return Tensor::FromInts({dtype, {std::ssize(numbers)}}, numbers);
}

// The attribute `name`, which has one number for all of the last axis or one for each feature
// there.
Value PerFeature(Node& node, const std::string& name, const Tensor& numbers) {
  const int64_t count = numbers.element_count();
  if (count == 1) return Weight(node, numbers).Squeeze(0);
  const std::string message =
      absl::StrCat("its ", name, " has ", count, " numbers, for ", node[0].expr()->type);
  return Weight(node, numbers).Require(IsEqual(node[0].extent(-1), count), message);
}

Built Scaler(Node& node) {
  const DType dtype = node[0].dtype() == kFloat64 ? kFloat64 : kFloat32;
  const auto parameter = [&](const std::string& name, double fallback) {
    const Doubles numbers = NumbersOf(node, name);
    return PerFeature(node, name, VectorOf(dtype, numbers.empty() ? Doubles{fallback} : numbers));
  };
  const Value centred = node[0].Cast(dtype) - parameter("offset", 0);
  return (centred * parameter("scale", 1)).Cast(kFloat32);
}

Built Normalizer(Node& node) {
  const std::string norm = node.Choice("norm", {"MAX", "L1", "L2"});
  if (node[0].rank() > 2) return InputError("it takes a matrix or a vector");
  const Value x = node[0].Cast(kFloat32);
  const auto reduce = [&](const Value& terms, std::string_view op) {
    return terms.Reduce(op, {x.Axis(-1)}, /*keeps_axes=*/true);
  };
  const Value size = norm == "MAX"  ? reduce(x, "max")
                     : norm == "L1" ? reduce(x.Apply("abs"), "sum")
                                    : reduce(x * x, "sum").Apply("sqrt");
  return x / Where(Equal(size, 0), 1, size);
}

Built Imputer(Node& node) {
  const Value x = node[0];
  const Doubles reals = NumbersOf(node, "imputed_value_floats");
  const Ints integers = node.List("imputed_value_int64s");
  const double missing_real = node.Real("replaced_value_float", 0);
  const int64_t missing_integer = node.Int("replaced_value_int64", 0);
  if (x.dtype().is_float()) {
    const Value fill = PerFeature(node, "imputed_value_floats", VectorOf(x.dtype(), reals));
    return Where(std::isnan(missing_real) ? x.Apply("isnan") : Equal(x, missing_real), fill, x);
  }
  const Value fill = PerFeature(node, "imputed_value_int64s", VectorOf(x.dtype(), integers));
  return Where(Equal(x.Cast(kInt64), node.Table(Shape(), {missing_integer})), fill, x);
}

Built Binarizer(Node& node) {
  const Value x = node[0].dtype().is_float() ? node[0].Promote() : node[0].Cast(kFloat64);
  return (node.Real("threshold", 0) < x).Cast(node[0].dtype());
}

Built ArrayFeatureExtractor(Node& node) {
  const Value x = node[0].rank() == 1 ? node[0].Unsqueeze(0) : node[0];
  return x.Apply("take", {node[1].Reshape({node[1].count()})}, {{"axis", -1}});
}

// Each input is cut, or padded with zeros, to its stated number of features.
Built FeatureVectorizer(Node& node) {
  const Ints widths = node.List("inputdimensions");
  if (widths.size() != node.inputs().size() || std::ranges::min(widths) < 0 ||
      std::ranges::max(widths) > INT32_MAX) {
    return InputError("its inputdimensions must be a count for each input");
  }
  Values parts;
  for (size_t i = 0; i < widths.size(); ++i) {
    const Value rows = AsMatrix(node[i], node[i].rank() > 1 ? 1 : 0).Cast(kFloat32);
    const Value cut = rows.Slice(1, 0, widths[i]);
    parts.push_back(cut.Pad(1, 0, widths[i] - cut.extent(1)).WithExtent(1, widths[i]));
  }
  return Concatenate(parts, 1);
}

Built OneHotEncoder(Node& node) {
  RefuseStrings(node, "cats_strings");
  const Ints categories = node.List("cats_int64s");
  if (categories.empty() ||
      std::set(categories.begin(), categories.end()).size() < categories.size())
    return InputError("its cats_int64s must be one or more distinct integers");
  const Value x = node[0];
  const Value hot =
      Equal(x.Cast(kInt64).Widen(1), Weight(node, VectorOf(kInt64, categories))).Cast(kFloat32);
  if (node.Flag("zeros", true)) return hot;
  const Value unknown = Equal(hot.Reduce("sum", {x.rank()}), 0).Cast(kInt64);
  return hot.Require(IsEqual(unknown.Reduce("sum", AxesFrom(0, x.rank())).AsExtent(), 0),
                     "a value is in none of its categories, and its attribute zeros is 0");
}

// A LabelEncoder's "keys" or "values", from whichever attribute has them.
std::optional<Tensor> EntriesOf(Node& node, const std::string& role) {
  RefuseStrings(node, role + "_strings");
  std::optional<Tensor> entries = FindTensor(node, role + "_tensor");
  const auto add = [&](const Tensor& list) {
    if (list.element_count() == 0) return;
    if (entries) node.Fail(InputError("it has its ", role, " in two attributes"));
    entries = list;
  };
  add(VectorOf(kInt64, node.List(role + "_int64s")));
  add(VectorOf(kFloat32, NumbersOf(node, role + "_floats")));
  return entries;
}

Value DefaultOf(Node& node, DType dtype) {
  node.Ignore("default_string");
  const double real = node.Real("default_float", -0.0);
  const int64_t integer = node.Int("default_int64", -1);
  const std::optional<Tensor> given = FindTensor(node, "default_tensor");
  if (!given)
    return dtype.is_float() ? node.Scalar(dtype, real) : node.Table(Shape(), {integer}).Cast(dtype);
  if (given->element_count() != 1 || given->dtype() != dtype)
    return node.Keep(InputError("its default_tensor must be one ", dtype));
  return Weight(node, *given).Reshape({});
}

// Where each distinct key is, in ascending order. Of equal keys, the last counts. NaN is left out.
template <typename Number>
Ints OrderOf(const std::vector<Number>& keys) {
  std::map<Number, int64_t> positions;
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    if (!std::isnan(keys[i])) positions[keys[i]] = i;
  }
  Ints order;
  for (const auto& [key, position] : positions) order.push_back(position);
  return order;
}

Built LabelEncoder(Node& node) {
  RefuseStrings(node, "classes_strings");
  const std::optional<Tensor> keys = EntriesOf(node, "keys");
  const std::optional<Tensor> values = EntriesOf(node, "values");
  if (!keys || !values || keys->shape() != values->shape() || keys->shape().size() != 1)
    return InputError("its keys and its values must be two lists of one length");
  if (keys->dtype() != node[0].dtype())
    return InputError("its keys are ", keys->dtype(), ", and it is given ", node[0].expr()->type);
  const Value x = node[0].Reshape({1, node[0].count()});
  const Value table = Weight(node, *values);
  Value result = DefaultOf(node, values->dtype()).Broadcast(x.shape());

  const Doubles reals = keys->ToDoubles();
  const Ints order = keys->dtype().is_float() ? OrderOf(reals) : OrderOf(keys->ToInts());
  if (!order.empty()) {
    const Value positions = Weight(node, VectorOf(kInt64, order));
    const Value sorted = Weight(node, *keys).Take(0, positions);
    const Value found = sorted.Unsqueeze(0).Apply("search_sorted", {x}) - 1;
    result =
        Where(Equal(sorted.Take(0, found), x), table.Take(0, positions).Take(0, found), result);
  }
  for (int64_t i = std::ssize(reals) - 1; i >= 0; --i) {
    if (!std::isnan(reals[i])) continue;
    result = Where(x.Apply("isnan"), table.At(0, i), result);
    break;
  }
  return result.Reshape(node[0].shape());
}

// There are no maps, so it gives the matrix whose rows they would be.
Built ZipMap(Node& node) {
  const auto names = node.Find<std::vector<std::string>>("classlabels_strings");
  return RowsOf(node,
                std::ssize(node.List("classlabels_int64s")) + (names ? std::ssize(*names) : 0));
}

Converter Refused(std::string_view op_type, std::string_view reason) {
  const auto convert = [reason](Node& /*node*/) -> Built { return Unsupported(reason); };
  return {op_type, 1, 1, convert};
}

}  // namespace

Converters FeatureConverters() {
  return {
      {"ArrayFeatureExtractor", 2, 2, ArrayFeatureExtractor},
      {"Binarizer", 1, 1, Binarizer},
      Refused("CategoryMapper", "it maps to or from strings, which are not supported"),
      {"FeatureVectorizer", 1, Converter::kAnyCount, FeatureVectorizer},
      {"Imputer", 1, 1, Imputer},
      {"LabelEncoder", 1, 1, LabelEncoder},
      {"Normalizer", 1, 1, Normalizer},
      {"OneHotEncoder", 1, 1, OneHotEncoder},
      {"Scaler", 1, 1, Scaler},
      {"ZipMap", 1, 1, ZipMap},
  };
}

}  // namespace tenon::onnx_import
