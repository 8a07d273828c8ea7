#include "compiler/onnx/source_nodes.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "compiler/onnx/coded.h"
#include "onnx/onnx_pb.h"
#include "utf8_validity.h"

namespace tenon::onnx_import {
namespace {

using Role = graph::SourceNode::Role;

struct Kind {
  std::string_view op;
  std::string_view plain;  // The operator that it is a form of. Empty for itself.
  Role role = Role::kOther;
  int scale = -1;  // The input that has the scale of its integers. Their zero point is the next.
};

constexpr Kind kKinds[] = {
    {"Conv", "", Role::kProduct},
    {"ConvTranspose", "", Role::kProduct},
    {"MatMul", "", Role::kProduct},
    {"Gemm", "", Role::kProduct},
    {"Einsum", "", Role::kProduct},
    {"MatMulNBits", "MatMul", Role::kProduct},
    {"DynamicQuantizeMatMul", "MatMul", Role::kProduct},
    {"MatMulIntegerToFloat", "MatMul", Role::kProduct},
    {"MatMulInteger", "MatMul", Role::kIntegerProduct},
    {"ConvInteger", "Conv", Role::kIntegerProduct},
    {"Mul", "", Role::kScale},
    {"BatchNormalization", "", Role::kNormalization},
    {"Relu", "", Role::kClamp},
    {"Clip", "", Role::kClamp},
    {"Cast", "", Role::kConversion},
    {"QuantizeLinear", "", Role::kConversion, 1},
    {"DequantizeLinear", "", Role::kConversion},
    {"DynamicQuantizeLinear", "", Role::kConversion},
    {"QLinearConv", "Conv", Role::kProduct, 6},
    {"QLinearMatMul", "MatMul", Role::kProduct, 6},
    {"QGemm", "Gemm", Role::kProduct, 7},
    {"QLinearAdd", "Add", Role::kOther, 6},
    {"QLinearMul", "Mul", Role::kOther, 6},
    {"QLinearSigmoid", "Sigmoid", Role::kOther, 3},
    {"QLinearLeakyRelu", "LeakyRelu", Role::kOther, 3},
    {"QLinearSoftmax", "Softmax", Role::kOther, 3},
    {"QLinearAveragePool", "AveragePool", Role::kOther, 3},
    {"QLinearGlobalAveragePool", "GlobalAveragePool", Role::kOther, 3},
    {"QLinearConcat", "Concat", Role::kOther, 0},
    {"QLinearWhere", "Where", Role::kOther, 7},
};

// What ONNX Runtime's quantiser adds to a tensor's name.
constexpr std::string_view kSuffixes[] = {"_quantized", "_QuantizeLinear_Input",
                                          "_QuantizeLinear_Output", "_DequantizeLinear_Output"};

graph::SourceTensor DescribeTensor(const std::string& name, const Expr& value) {
  graph::SourceTensor tensor{
      .name = utf8_range::IsStructurallyValid(name) ? name : absl::CHexEscape(name),
      .value = value};
  std::string_view stem = tensor.name;
  for (const std::string_view suffix : kSuffixes) absl::ConsumeSuffix(&stem, suffix);
  tensor.stem = stem;
  if (IsCoded(value)) tensor.coded = value->dtype();
  return tensor;
}

// One number, or none.
Expr ScalarInput(const graph::Exprs& inputs, int position) {
  const Expr input = position >= 0 && position < std::ssize(inputs) ? inputs[position] : nullptr;
  const bool is_scalar =
      input != nullptr && input->Is<graph::Literal>() && input->type.tensor.element_count() == 1;
  return is_scalar ? input : nullptr;
}

}  // namespace

graph::SourceNode DescribeNode(const onnx::NodeProto& proto, std::string origin,
                               const std::string& prefix, const graph::Exprs& inputs,
                               const graph::Exprs& outputs) {
  const Kind* const found = std::ranges::find(kKinds, proto.op_type(), &Kind::op);
  const Kind kind = found == std::end(kKinds) ? Kind() : *found;
  graph::SourceNode node{.name = std::move(origin),
                         .op = kind.plain.empty() ? proto.op_type() : std::string(kind.plain),
                         .role = kind.role};
  std::ranges::copy_if(inputs, std::back_inserter(node.inputs),
                       [](const Expr& input) { return input != nullptr; });
  for (int i = 0; i < proto.output_size(); ++i) {
    if (outputs[i] != nullptr && outputs[i]->type.is_tensor())
      node.outputs.push_back(DescribeTensor(prefix + proto.output(i), outputs[i]));
  }
  const Expr scale = ScalarInput(inputs, kind.scale);
  if (scale == nullptr || node.outputs.empty()) return node;
  graph::SourceTensor& integers = node.outputs[0];
  if (integers.coded || !integers.value->dtype().is_integer()) return node;
  const bool has_zero = kind.scale + 1 < std::ssize(inputs) && inputs[kind.scale + 1] != nullptr;
  integers.zero =
      has_zero ? ScalarInput(inputs, kind.scale + 1) : ops::Scalar(integers.value->dtype(), 0);
  if (integers.zero != nullptr) integers.scale = scale;
  return node;
}

}  // namespace tenon::onnx_import
