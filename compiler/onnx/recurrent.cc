// ONNX's recurrent layers: one product with the input for all the steps, and then the recurrence of
// ops/recurrence.h.

#include "compiler/onnx/recurrent.h"

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "compiler/onnx/layers.h"
#include "compiler/onnx/node.h"
#include "compiler/ops/recurrence.h"

namespace tenon::onnx_import {
namespace {

enum Input : uint8_t { kX, kW, kR, kB, kLengths, kHidden, kCell, kPeepholes };

using Names = std::vector<std::string>;

// Those that have parameters take the next of the node's.
absl::StatusOr<std::string> ReadActivations(Node& node, const Names& defaults, size_t directions) {
  const Names names = node.Find<Names>("activations").value_or(defaults);
  if (names != defaults && names.size() < directions * defaults.size())
    return InputError("it needs ", directions * defaults.size(), " activations");
  const auto taker = [&](std::string_view name) {
    return [left = node.Find<std::vector<double>>(name).value_or(std::vector<double>()),
            next = size_t{0}](std::optional<double>& parameter) mutable {
      if (parameter && next < left.size()) parameter = left[next++];
    };
  };
  auto take_alpha = taker("activation_alpha");
  auto take_beta = taker("activation_beta");
  std::vector<ops::Activation> all;
  for (const std::string& name : names) {
    TENON_ASSIGN_OR_RETURN(all.emplace_back(), ops::FindActivation(absl::AsciiStrToLower(name)));
    take_alpha(all.back().alpha);
    take_beta(all.back().beta);
  }
  const auto text = [&](int64_t direction) {
    const auto first = all.begin() + direction * std::ssize(defaults);
    return ops::ToText({first, first + std::ssize(defaults)});
  };
  if (directions == 1 || names == defaults || text(0) == text(1)) return text(0);
  return absl::StrCat(text(0), ", ", text(1));
}

// The input, which must have this shape, or else zeros.
Value InputOfShape(Node& node, size_t input, const Extents& shape) {
  if (!node.HasInput(input)) return node[kX].Like(0).Broadcast(shape);
  Value value = node[input];
  if (SurelyDiffer(value.shape(), shape)) {
    return node.Keep(InputError("its input ", input, " is ", value.expr()->type.tensor,
                                ", and must have the shape ", ShapeText(ToShape(shape))));
  }
  for (int64_t axis = 0; axis < value.rank(); ++axis) value = value.WithExtent(axis, shape[axis]);
  return value;
}

// Without a `product`, the node has its weights W.
Built Recurrent(Node& node, const std::string& cell, const Names& activations,
                const InputProduct& product = nullptr) {
  const std::string way = node.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  TENON_ASSIGN_OR_RETURN(const std::string functions,
                         ReadActivations(node, activations, directions));
  const std::optional<double> clip = node.Find<double>("clip");
  if (clip && !(*clip >= 0)) return InputError("its clip must not be negative");
  const Attributes attributes = {
      {"cell", cell},
      {"activations", functions},
      {"reverse", way == "reverse"},
      {"clip", std::isfinite(clip.value_or(-1)) ? clip.value_or(-1) : -1},
      {"linear_before_reset", cell == "gru" && node.Flag("linear_before_reset")},
      {"peepholes", node.HasInput(kPeepholes)},
      {"input_forget", cell == "lstm" && node.Flag("input_forget")}};
  TENON_ASSIGN_OR_RETURN(const ops::Recurrence layer, ops::Recurrence::Of(attributes));
  const int64_t size = node[kR].extent(2).constant().value_or(node.Int("hidden_size", 0));
  const Extent width = Extent(size) * layer.gates;
  TENON_RETURN_IF_ERROR(node.status());
  if (node.Int("hidden_size", size) != size || size < 1 || node[kX].rank() != 3 ||
      SurelyDiffer(node[kR].shape(), {directions, width, size}))
    return InputError("its inputs do not fit its hidden_size and direction");

  const bool batch_first = node.Flag("layout");
  const Value x = batch_first ? node[kX].MoveAxis(0, 1) : node[kX];
  const Extent steps = x.extent(0);
  const Extent batch = x.extent(1);
  Values initial;
  for (int64_t i = 0; i < layer.states; ++i) {
    initial.push_back(
        batch_first ? InputOfShape(node, kHidden + i, {batch, directions, size}).MoveAxis(0, 1)
                    : InputOfShape(node, kHidden + i, {directions, batch, size}));
  }
  const Value lengths = node.HasInput(kLengths) ? InputOfShape(node, kLengths, {batch}).Cast(kInt64)
                                                : node.Integer(loop::kMaxExtent).Broadcast({batch});

  // The two biases add up, unless a reset gate comes between them.
  const Value biases =
      InputOfShape(node, kB, {directions, 2 * width}).Reshape({directions, 2, layer.gates, size});
  const bool has_late_bias = layer.kind == ops::Recurrence::Kind::kGru && layer.vectors > 0;
  const Value own_bias = biases.At(1, 1);
  const Value bias =
      biases.At(1, 0) + (has_late_bias ? own_bias.Slice(1, 0, 2).Pad(1, 0, 1) : own_bias);
  const Value vectors = has_late_bias
                            ? own_bias.Slice(1, 2, 3)
                            : InputOfShape(node, kPeepholes, {directions, layer.vectors * size})
                                  .Reshape({directions, layer.vectors, size});

  const auto by_weights = [&](const Value& rows) {
    const Value weights = InputOfShape(node, kW, {directions, width, x.extent(2)});
    return MatMul(rows, weights.Regroup(0, 2, {width * directions}).Transpose({1, 0}));
  };
  const Value rows = x.Regroup(0, 2, {steps * batch});
  const Value inputs =
      ((product ? product(rows) : by_weights(rows)) + bias.Reshape({width * directions}))
          .Reshape({steps, batch, directions, layer.gates, size});
  const Value recurrence = InputOfShape(node, kR, {directions, width, size})
                               .Reshape({directions, layer.gates, size, size})
                               .MoveAxis(3, 2);
  const Value states =
      inputs.Apply("nn.recurrent", {recurrence, Stack(initial, 0), lengths, vectors}, attributes);
  Values outputs = {states.Part(0, 0, steps)};
  for (int64_t i = 0; i < layer.states; ++i)
    outputs.push_back(states.Part(0, steps + i, 1).Squeeze(0));
  for (Value& output : outputs) output = output.MoveAxis(-2, batch_first ? 0 : -2);
  return Outputs(outputs);
}

Names LstmActivations() { return {"Sigmoid", "Tanh", "Tanh"}; }

}  // namespace

Built LstmWithProduct(Node& node, const InputProduct& product) {
  return Recurrent(node, "lstm", LstmActivations(), product);
}

Converters RecurrentConverters() {
  const auto convert = [](const std::string& cell, const Names& activations) {
    return InFloat32([=](Node& node) { return Recurrent(node, cell, activations); });
  };
  return {
      {"RNN", 3, 6, convert("rnn", {"Tanh"})},
      {"GRU", 3, 6, convert("gru", {"Sigmoid", "Tanh"})},
      {"LSTM", 3, 8, convert("lstm", LstmActivations())},
  };
}

}  // namespace tenon::onnx_import
