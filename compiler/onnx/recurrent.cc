// ONNX's recurrent layers. The product with the input is one for all the steps.

#include <algorithm>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "base/status.h"
#include "compiler/onnx/activations.h"
#include "compiler/onnx/flow.h"
#include "compiler/onnx/layers.h"
#include "compiler/onnx/node.h"

namespace tenon::onnx_import {
namespace {

enum Input : uint8_t { kX, kW, kR, kB, kLengths, kHidden, kCell, kPeepholes };

using Activation = std::function<Value(const Value&)>;

// Those that have parameters take the next of the node's.
std::vector<Activation> ReadActivations(Node& node, const std::vector<std::string>& names) {
  const auto taker = [&](std::string_view name) {
    return [left = node.Find<std::vector<double>>(name).value_or(std::vector<double>()),
            next = size_t{0}](double fallback) mutable {
      return next < left.size() ? left[next++] : fallback;
    };
  };
  auto alpha = taker("activation_alpha");
  auto beta = taker("activation_beta");
  std::vector<Activation> all;
  for (const std::string& written : names) {
    const std::string name = absl::AsciiStrToLower(written);
    Activation& function = all.emplace_back();
    if (name == "relu") function = [](const Value& x) { return Max(x, 0); };
    if (name == "tanh" || name == "sigmoid")
      function = [name](const Value& x) { return x.Apply(name); };
    if (name == "softsign") function = [](const Value& x) { return x / (x.Apply("abs") + 1); };
    if (name == "softplus") function = Softplus;
    if (name == "leakyrelu") function = [a = alpha(0.01)](const Value& x) { return Leaky(x, a); };
    if (name == "thresholdedrelu")
      function = [a = alpha(1)](const Value& x) { return Where(a < x, x, 0); };
    if (name == "elu") function = [a = alpha(1)](const Value& x) { return Elu(x, a); };
    if (name == "affine")
      function = [a = alpha(1), b = beta(0)](const Value& x) { return x * a + b; };
    if (name == "scaledtanh")
      function = [a = alpha(1), b = beta(1)](const Value& x) { return (x * b).Apply("tanh") * a; };
    if (name == "hardsigmoid")
      function = [a = alpha(0.2), b = beta(0.5)](const Value& x) { return HardSigmoid(x, a, b); };
    if (!function)
      node.Fail(Unsupported("its activation \"", absl::CHexEscape(written), "\" is not supported"));
  }
  return all;
}

// One direction of a layer.
struct Cell {
  Value Gate(const Value& gates, int64_t index) const {
    return gates.Slice(-1, index * size, (index + 1) * size);
  }
  Value Activate(size_t which, const Value& x) const {
    return activations[which](clip ? Min(Max(x, -*clip), *clip) : x);
  }

  Node& node;
  int64_t direction;
  int64_t size;
  std::span<const Activation> activations;
  std::optional<double> clip;
  Value recurrence;  // [size, gates * size]
  Value bias;        // Of that.
  Value candidate;   // Its last gate.
};

// From one step's share of the input and the state, the next state.
using Step = Values (*)(const Cell&, const Value& x, const Values& state);

Values RnnStep(const Cell& cell, const Value& x, const Values& state) {
  return {cell.Activate(0, MatMul(state[0], cell.recurrence) + cell.bias + x)};
}

Values GruStep(const Cell& cell, const Value& x, const Values& state) {
  const Value& h = state[0];
  const Value own = MatMul(h, cell.recurrence) + cell.bias;
  const Value update = cell.Activate(0, cell.Gate(x, 0) + cell.Gate(own, 0));
  const Value reset = cell.Activate(0, cell.Gate(x, 1) + cell.Gate(own, 1));
  const Value kept = cell.node.Flag("linear_before_reset")
                         ? reset * cell.Gate(own, 2)
                         : MatMul(reset * h, cell.candidate) + cell.Gate(cell.bias, 2);
  return {(1 - update) * cell.Activate(1, cell.Gate(x, 2) + kept) + update * h};
}

Values LstmStep(const Cell& cell, const Value& x, const Values& state) {
  Node& node = cell.node;
  const Value gates = MatMul(state[0], cell.recurrence) + cell.bias + x;
  const auto gate = [&](int64_t index, const Value& memory) {
    const Value plain = cell.Gate(gates, index);
    return cell.Activate(
        0, node.HasInput(kPeepholes)
               ? plain + cell.Gate(node[kPeepholes].At(0, cell.direction), index) * memory
               : plain);
  };
  const Value input = gate(0, state[1]);
  const Value memory = (node.Flag("input_forget") ? 1 - input : gate(2, state[1])) * state[1] +
                       input * cell.Activate(1, cell.Gate(gates, 3));
  return {gate(1, memory) * cell.activations[2](memory), memory};
}

struct Layer {
  int64_t gates;
  int64_t states;
  std::vector<std::string> activations;
  Step step;
};

// The hidden state after each step, and then the last state.
Values RunDirection(const Layer& layer, const Cell& cell, const Value& inputs, bool goes_back,
                    const Values& first) {
  Node& node = cell.node;
  const int64_t steps = inputs.FixedExtent(0);
  const Value yes = node.Scalar(kBool, 1);
  Turn last = Loop(node.Scalar(kInt64, Real(steps)), {yes, first},
                   [&](const Value& turn, const Values& state) -> Turn {
                     const Value time = goes_back ? Real(steps - 1) - turn : turn;
                     Values next = layer.step(cell, RowAt(inputs, time), state);
                     if (!node.HasInput(kLengths)) return {yes, next, {next[0]}};
                     const Value is_live =
                         (time.Reshape({1}) < node[kLengths].Cast(kInt64)).Widen(1);
                     const Value output = Where(is_live, next[0], 0);
                     for (size_t i = 0; i < next.size(); ++i)
                       next[i] = Where(is_live, next[i], state[i]);
                     return {yes, next, {output}};
                   });
  const Value all = last.outputs[0].Regroup(0, 1, {steps});
  last.state.insert(last.state.begin(), goes_back ? all.Slice(0, -1, INT64_MIN, -1) : all);
  return last.state;
}

Built Recurrent(Node& node, const Layer& layer) {
  const std::string way = node.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const int64_t size = node[kR].FixedExtent(2);
  const int64_t width = layer.gates * size;
  if (node.Int("hidden_size", size) != size ||
      node[kR].shape() != Extents{directions, width, size} || node[kX].rank() != 3)
    return InputError("its inputs do not fit its hidden_size and direction");
  std::vector<std::string> names = layer.activations;
  if (directions == 2)
    names.insert(names.end(), layer.activations.begin(), layer.activations.end());
  const std::vector<Activation> activations =
      ReadActivations(node, node.Find<std::vector<std::string>>("activations").value_or(names));
  if (activations.size() < names.size())
    return InputError("it needs ", names.size(), " activations");
  TENON_RETURN_IF_ERROR(node.status());

  const bool batch_first = node.Flag("layout");
  const auto in_order = [&](const Value& value) {
    return batch_first ? value.MoveAxis(0, 1) : value;
  };
  const Value x = in_order(node[kX]);
  const auto given = [&](size_t input, const Extents& shape) {
    return node.InputOr(input, x.dtype(), 0).Broadcast(shape);
  };
  std::vector<Values> outputs(1 + layer.states);
  for (int64_t direction = 0; direction < directions; ++direction) {
    const Value biases = given(kB, {directions, 2 * width}).At(0, direction);
    const Value recurrence = node[kR].At(0, direction).Transpose({1, 0});
    const Cell cell{node,
                    direction,
                    size,
                    std::span(activations).subspan(direction * layer.activations.size()),
                    node.Find<double>("clip"),
                    recurrence,
                    biases.Slice(0, width, 2 * width),
                    recurrence.Slice(1, width - size, width)};
    Values first;
    for (int64_t i = 0; i < layer.states; ++i) {
      first.push_back(node.HasInput(kHidden + i) ? in_order(node[kHidden + i]).At(0, direction)
                                                 : x.Like(0).Broadcast({x.extent(1), size}));
    }
    const Value inputs =
        MatMul(x, node[kW].At(0, direction).Transpose({1, 0})) + biases.Slice(0, 0, width);
    const Values results =
        RunDirection(layer, cell, inputs, way == "reverse" || direction == 1, first);
    for (size_t i = 0; i < results.size(); ++i) outputs[i].push_back(results[i]);
  }
  Values stacked;
  for (const Values& each : outputs)
    stacked.push_back(Stack(each, -3).MoveAxis(-2, batch_first ? 0 : -2));
  return Outputs(stacked);
}

}  // namespace

Converters RecurrentConverters() {
  const auto convert = [](const Layer& layer) {
    return InFloat32([layer](Node& node) { return Recurrent(node, layer); });
  };
  return {
      {"RNN", 3, 6, convert({1, 1, {"Tanh"}, RnnStep})},
      {"GRU", 3, 6, convert({3, 1, {"Sigmoid", "Tanh"}, GruStep})},
      {"LSTM", 3, 8, convert({4, 2, {"Sigmoid", "Tanh", "Tanh"}, LstmStep})},
  };
}

}  // namespace tenon::onnx_import
