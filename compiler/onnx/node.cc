#include "compiler/onnx/node.h"

#include <algorithm>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "compiler/onnx/microsoft/families.h"
#include "compiler/onnx/ml/converters.h"

namespace tenon::onnx_import {

Node::Node(std::string origin, graph::Module& module, OpenExtents& extents, Cases& cases,
           int64_t opset, graph::Exprs inputs, int64_t output_count,
           std::map<std::string, Attribute, std::less<>> attributes)
    : Composer({.name = std::move(origin)}, module, extents),
      cases_(cases),
      opset_(opset),
      inputs_(std::move(inputs)),
      output_count_(output_count),
      attributes_(std::move(attributes)) {}

Values Node::InputsFrom(size_t first) {
  Values values;
  for (size_t index = first; index < inputs_.size(); ++index) values.push_back((*this)[index]);
  return values;
}

void Node::PromoteInputs() {
  for (Expr& input : inputs_) {
    if (IsHalfTensor(input)) input = Keep(input).Promote().expr();
  }
}

absl::StatusOr<int64_t> Node::IntInput(size_t index, int64_t fallback) const {
  if (!HasInput(index)) return fallback;
  TENON_ASSIGN_OR_RETURN(const Ints values, IntsInput(index));
  if (values.size() != 1) return InputError("its input ", index, " must be one integer");
  return values[0];
}

absl::StatusOr<std::vector<double>> Node::RealsInput(size_t index) const {
  if (!HasInput(index)) return std::vector<double>();
  TENON_ASSIGN_OR_RETURN(const Tensor value, Evaluate(index));
  return value.ToDoubles();
}

std::string Node::Choice(std::string_view name, const std::vector<std::string>& choices) {
  std::string text = Text(name, choices[0]);
  if (std::ranges::count(choices, text) > 0) return text;
  Fail(Unsupported("its ", name, " is \"", absl::CHexEscape(text), "\"; it may be ",
                   absl::StrJoin(choices, ", ")));
  return choices[0];
}

absl::StatusOr<Ints> Node::IntsInput(size_t index) const {
  if (!HasInput(index)) return Ints();
  if (!input(index)->dtype().is_integer()) {
    return InputError("its input ", index, " must hold integers, and is ",
                      input(index)->type.tensor);
  }
  TENON_ASSIGN_OR_RETURN(const Tensor value, Evaluate(index));
  return value.ToInts();
}

absl::StatusOr<Ints> Node::IntsFromEither(std::string_view attribute, size_t index) {
  if (HasInput(index)) return IntsInput(index);
  return List(attribute);
}

Extents Node::ExtentsFromEither(std::string_view attribute, size_t index, Sign sign) {
  if (HasInput(index)) return (*this)[index].AsExtents(sign);
  const Ints list = List(attribute);
  return {list.begin(), list.end()};
}

absl::Status Node::CheckAllRead() const {
  for (const auto& [name, value] : attributes_) {
    if (!read_.contains(name)) {
      return Unsupported("its attribute \"", name, "\" is not supported, or has the wrong type");
    }
  }
  return absl::OkStatus();
}

bool IsHalfTensor(const Expr& expr) {
  return expr != nullptr && expr->type.is_tensor() && expr->dtype().is_half();
}

std::function<Built(Node&)> InFloat32(std::function<Built(Node&)> convert) {
  return [convert = std::move(convert)](Node& node) -> Built {
    const DType dtype = node[0].dtype();
    node.PromoteInputs();
    TENON_ASSIGN_OR_RETURN(Expr result, convert(node));
    if (!dtype.is_half()) return result;
    Values outputs;
    for (const Expr& output : result->Is<graph::Tuple>() ? result->operands : graph::Exprs{result})
      outputs.push_back(
          node.Keep(output).Cast(output->dtype() == kFloat32 ? dtype : output->dtype()));
    return Outputs(outputs);
  };
}

namespace {

struct Family {
  std::string_view domain;
  Converters (*converters)();
};

constexpr Family kFamilies[] = {
    {kStandardDomain, ArithmeticConverters},
    {kStandardDomain, AttentionConverters},
    {kStandardDomain, CodedConverters},
    {kStandardDomain, ControlConverters},
    {kStandardDomain, IndexingConverters},
    {kStandardDomain, LayerConverters},
    {kStandardDomain, OrderConverters},
    {kStandardDomain, ProductConverters},
    {kStandardDomain, QuantizationConverters},
    {kStandardDomain, RandomConverters},
    {kStandardDomain, RecurrentConverters},
    {kStandardDomain, ReductionConverters},
    {kStandardDomain, ResamplingConverters},
    {kStandardDomain, SequenceConverters},
    {kStandardDomain, ShapeConverters},
    {kStandardDomain, SignalConverters},
    {kStandardDomain, StateSpaceConverters},
    {kStandardDomain, WindowConverters},
    {kPreviewDomain, FlexAttentionConverters},
    {kMlDomain, FeatureConverters},
    {kMlDomain, LinearModelConverters},
    {kMlDomain, SupportVectorConverters},
    {kMlDomain, TreeConverters},
    {kStandardDomain, microsoft::UnofficialConverters},
    {kMicrosoftDomain, microsoft::AttentionConverters},
    {kMicrosoftDomain, microsoft::DecoderConverters},
    {kMicrosoftDomain, microsoft::FusedConverters},
    {kMicrosoftDomain, microsoft::IntegerProductConverters},
    {kMicrosoftDomain, microsoft::LowBitConverters},
    {kMicrosoftDomain, microsoft::NormConverters},
    {kMicrosoftDomain, microsoft::QLinearConverters},
};

// By domain and name.
using ConverterTable = std::map<std::pair<std::string_view, std::string_view>, Converter>;

const ConverterTable& AllConverters() {
  static const absl::NoDestructor<ConverterTable> kAll([] {
    ConverterTable all;
    for (const Family& family : kFamilies) {
      for (const Converter& converter : family.converters())
        all.try_emplace({family.domain, converter.op_type}, converter);
    }
    return all;
  }());
  return *kAll;
}

}  // namespace

const Converter* FindConverter(std::string_view domain, std::string_view op_type) {
  const auto found = AllConverters().find({domain.empty() ? kStandardDomain : domain, op_type});
  return found == AllConverters().end() ? nullptr : &found->second;
}

}  // namespace tenon::onnx_import
