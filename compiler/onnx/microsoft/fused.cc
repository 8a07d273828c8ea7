// Activations, and the products and convolutions that ONNX Runtime's optimiser has joined with
// them.

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "compiler/onnx/layers.h"
#include "compiler/onnx/microsoft/families.h"
#include "compiler/onnx/microsoft/signature.h"
#include "compiler/onnx/microsoft/standard.h"

namespace tenon::onnx_import::microsoft {
namespace {

Value Gelu(Node& node, const Value& x, const std::string& approximation) {
  return Standard(node, "Gelu", {x}, {{"approximate", approximation}});
}

Value WithBias(Node& node) {
  return node.HasInput(1) ? node[0] + Shaped(node[1], "bias", {node[0].extent(-1)}) : node[0];
}

Built QuickGelu(Node& node) {
  const double alpha = node.Real("alpha", 1.702);
  return node[0] * (alpha == 1 ? node[0] : node[0] * alpha).Apply("sigmoid");
}

// By its name in ONNX. One with no name changes nothing.
Value Activate(Node& node, const std::string& name, const Value& x,
               const StepAttributes& parameters) {
  for (const std::string_view standard : {"Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu",
                                          "Relu", "Selu", "Sigmoid", "Softplus", "Tanh"}) {
    if (name == standard) return Standard(node, name, {x}, parameters);
  }
  const auto convert = [&](Node& step) -> Built {
    const Value y = step[0];
    if (name.empty()) return y;
    if (name == "Softsign") return y / (y.Apply("abs") + 1);
    if (name == "ThresholdedRelu") return Where(step.Real("alpha", 1) < y, y, 0);
    return Unsupported("its activation \"", absl::CHexEscape(name), "\" is not supported");
  };
  return Step(node, convert, {x}, parameters, 1)[0];
}

Built FusedConv(Node& node) {
  const std::string activation = node.Text("activation", "");
  const auto values =
      node.Find<std::vector<double>>("activation_params").value_or(std::vector<double>());
  std::vector<std::string> names;
  if (activation == "LeakyRelu") names = {"alpha"};
  if (activation == "HardSigmoid") names = {"alpha", "beta"};
  if (activation == "Clip") names = {"min", "max"};
  if (values.size() != names.size())
    return InputError("its activation takes ", names.size(), " activation_params");
  StepAttributes parameters;
  for (size_t i = 0; i < names.size(); ++i) parameters[names[i]] = values[i];

  Value y =
      Standard(node, "Conv", {node[0], node[1], OptionalInput(node, 2)}, WindowAttributes(node));
  if (node.HasInput(3)) y = y + Shaped(node[3], "Z", y.shape());
  return Activate(node, activation, y, parameters);
}

Built FusedGemm(Node& node) {
  StepAttributes parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (const auto value = node.Find<double>("activation_" + name)) parameters[name] = *value;
  }
  const Value y = Standard(node, "Gemm", {node[0], node[1], OptionalInput(node, 2)},
                           Forward(node, {"alpha", "beta", "transA", "transB"}));
  return Activate(node, node.Text("activation", ""), y, parameters);
}

Built FusedMatMul(Node& node) {
  const auto side = [&](Value value, const std::string& letter) {
    // The first axis is then one of the matrices', and those of the batch follow it.
    if (node.Flag("transBatch" + letter)) value = value.MoveAxis(0, -2);
    return node.Flag("trans" + letter) && value.rank() > 1 ? value.MoveAxis(-1, -2) : value;
  };
  const Value product = MatMul(side(node[0], "A"), side(node[1], "B"));
  const double alpha = node.Real("alpha", 1);
  return alpha == 1 ? product : (product.Promote() * alpha).Cast(product.dtype());
}

}  // namespace

Converters FusedConverters() {
  using enum Holds;
  return {
      Checked("Gelu", {{"X", kFloats}}, [](Node& node) { return Gelu(node, node[0], "none"); }),
      Checked("BiasGelu", {{"A", kFloats}, {"B", kFloats, 1}},
              InFloat32([](Node& node) { return Gelu(node, WithBias(node), "none"); })),
      Checked("FastGelu", {{"X", kFloats}, Optional({"bias", kFloats, 1})},
              InFloat32([](Node& node) { return Gelu(node, WithBias(node), "tanh"); })),
      Checked("QuickGelu", {{"X", kFloats}}, InFloat32(QuickGelu)),
      Checked(
          "FusedConv",
          {{"X", kFloats}, {"W", kFloats}, Optional({"B", kFloats, 1}), Optional({"Z", kFloats})},
          FusedConv),
      Checked("FusedGemm", {{"A", kFloats, 2}, {"B", kFloats, 2}, Optional({"C", kFloats})},
              FusedGemm),
      Checked("FusedMatMul", {{"A", kFloats}, {"B", kFloats}}, FusedMatMul),
      Checked("TransposeMatMul", {{"A", kFloats}, {"B", kFloats}}, FusedMatMul),
  };
}

}  // namespace tenon::onnx_import::microsoft
