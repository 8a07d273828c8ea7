// ONNX's If, Loop and Scan.

#include <algorithm>
#include <ranges>

#include "base/status.h"
#include "compiler/onnx/flow.h"
#include "compiler/onnx/node.h"

namespace tenon::onnx_import {
namespace {

absl::StatusOr<Subgraph> FindSubgraph(Node& node, std::string_view name, int64_t inputs,
                                      int64_t outputs) {
  std::optional<Subgraph> graph = node.Find<Subgraph>(name);
  if (graph && graph->input_count == inputs && graph->output_count == outputs)
    return *std::move(graph);
  return InputError("its ", name, " must be a graph of ", inputs, " inputs and ", outputs,
                    " outputs");
}

Values Call(Node& node, const Subgraph& graph, const Values& inputs) {
  const absl::StatusOr<graph::Exprs> results =
      node.status().ok() ? graph.call(ExprsOf(inputs)) : node.status();
  Values outputs;
  for (int64_t i = 0; i < graph.output_count; ++i)
    outputs.push_back(node.Keep(results.ok() ? Built((*results)[i]) : results.status()));
  return outputs;
}

Value ScalarOf(const Value& value, DType dtype) {
  if (value.expr()->type.is_tensor() && value.dtype() == dtype) return value.Reshape({});
  return value.composer().Keep(
      InputError("it needs a scalar ", dtype.name(), ", and has ", value.expr()->type));
}

Built If(Node& node) {
  TENON_ASSIGN_OR_RETURN(const Subgraph yes,
                         FindSubgraph(node, "then_branch", 0, node.output_count()));
  TENON_ASSIGN_OR_RETURN(const Subgraph no,
                         FindSubgraph(node, "else_branch", 0, node.output_count()));
  const Value condition = ScalarOf(node[0], kBool);
  if (const std::optional<int64_t> known = KnownInt(condition))
    return Outputs(Call(node, *known != 0 ? yes : no, {}));

  const absl::StatusOr<graph::Exprs> if_true = yes.call({});
  const absl::StatusOr<graph::Exprs> if_false = no.call({});
  // Static shapes are the fast ones, and a branch that is not taken need not make sense.
  if (!if_true.ok() || !if_false.ok() || TypesOf(*if_true) != TypesOf(*if_false)) {
    if (const absl::StatusOr<Tensor> given = node.Evaluate(0); given.ok() && node.status().ok()) {
      TENON_ASSIGN_OR_RETURN(const graph::Exprs taken, given->GetInt(0) != 0 ? if_true : if_false);
      return graph::MakeTuple(taken);
    }
  }
  TENON_RETURN_IF_ERROR(if_true.status());
  TENON_RETURN_IF_ERROR(if_false.status());
  const auto values = [&](const graph::Exprs& exprs) {
    Values kept;
    for (const Expr& expr : exprs) kept.push_back(node.Keep(expr));
    return kept;
  };
  return Outputs(Choose(condition, values(*if_true), values(*if_false)));
}

// Whether one copy of a loop's body can serve every turn. It cannot if its shapes follow the turn.
bool ServesEveryTurn(const Subgraph& body, const Value& goes_on, const Values& state) {
  graph::Exprs inputs = {graph::MakeVariable("turn", {kInt64, {}}), goes_on.expr()};
  for (const Value& value : state)
    inputs.push_back(MakeNode(graph::Variable{"state"}, {}, value.expr()->type));
  return body.call(inputs).ok();
}

// An input's `value`, as a literal if the job's inputs decide it.
Value AsGiven(Node& node, size_t index, const Value& value) {
  if (KnownInt(value) || !node.status().ok()) return value;
  const absl::StatusOr<Tensor> given = node.Evaluate(index);
  return given.ok() ? value.Like(Real(given->GetInt(0))) : value;
}

Built GeneralLoop(Node& node) {
  if (std::ranges::count(node.inputs() | std::views::drop(2), nullptr) > 0)
    return InputError("an input is left out");
  const Values state = node.InputsFrom(2);
  const int64_t size = std::ssize(state);
  if (node.output_count() < size) return InputError("it has too few outputs");
  TENON_ASSIGN_OR_RETURN(const Subgraph body,
                         FindSubgraph(node, "body", 2 + size, 1 + node.output_count()));
  const Value yes = node.Scalar(kBool, 1);
  Value count = ScalarOf(node.InputOr(0, kInt64, 0x1p62), kInt64);
  Value starts = ScalarOf(node.InputOr(1, kBool, 1), kBool);
  if ((!KnownInt(count) || !KnownInt(starts)) && !ServesEveryTurn(body, yes, state)) {
    count = AsGiven(node, 0, count);
    starts = AsGiven(node, 1, starts);
  }
  Turn last = Loop(count, {starts, state}, [&](const Value& index, Values inputs) -> Turn {
    inputs.insert(inputs.begin(), {index, yes});
    const Values results = Call(node, body, inputs);
    const auto outputs = results.begin() + 1 + size;
    return {node.HasInput(1) ? ScalarOf(results[0], kBool) : yes,
            {results.begin() + 1, outputs},
            {outputs, results.end()}};
  });
  last.state.insert(last.state.end(), last.outputs.begin(), last.outputs.end());
  return Outputs(last.state);
}

Value Reversed(const Value& rows, bool reverses) {
  return reverses ? rows.Slice(0, -1, INT64_MIN, -1) : rows;
}

absl::StatusOr<Values> ScanOnce(Node& node, const Values& inputs) {
  const int64_t scanned = node.Int("num_scan_inputs", 0);
  const int64_t size = std::ssize(inputs) - std::max<int64_t>(scanned, 0);
  if (scanned < 1 || size < 0 || node.output_count() < size)
    return InputError("its num_scan_inputs does not fit its inputs and outputs");
  TENON_ASSIGN_OR_RETURN(const Subgraph body,
                         FindSubgraph(node, "body", size + scanned, node.output_count()));
  const auto setting = [&](std::string_view name, size_t index) {
    const Ints list = node.List(name);
    return index < list.size() ? list[index] : 0;
  };
  Values rows;
  for (int64_t i = 0; i < scanned; ++i) {
    rows.push_back(
        Reversed(inputs[size + i].MoveAxis(setting("scan_input_axes", i), 0),
                 setting(node.opset() < 9 ? "directions" : "scan_input_directions", i) != 0));
    if (SurelyDiffer(rows.back().extent(0), rows[0].extent(0)))
      return InputError("its scanned inputs differ in length");
  }
  const Extent length = rows[0].extent(0);
  const Value yes = node.Scalar(kBool, 1);
  Turn last = Loop(node.Integer(length), {yes, {inputs.begin(), inputs.begin() + size}},
                   [&](const Value& index, Values arguments) -> Turn {
                     for (const Value& each : rows) arguments.push_back(RowAt(each, index));
                     const Values results = Call(node, body, arguments);
                     return {yes,
                             {results.begin(), results.begin() + size},
                             {results.begin() + size, results.end()}};
                   });
  for (size_t i = 0; i < last.outputs.size(); ++i) {
    const Value stacked = Reversed(last.outputs[i].Regroup(0, 1, {length}),
                                   setting("scan_output_directions", i) != 0);
    last.state.push_back(stacked.MoveAxis(0, setting("scan_output_axes", i)));
  }
  return last.state;
}

Built Scan(Node& node) {
  const size_t first = node.opset() < 9 ? 1 : 0;
  if (std::ranges::count(node.inputs() | std::views::drop(first), nullptr) > 0 ||
      node.inputs().size() <= first)
    return InputError("an input is left out");
  if (first == 0) {
    TENON_ASSIGN_OR_RETURN(const Values outputs, ScanOnce(node, node.InputsFrom(0)));
    return Outputs(outputs);
  }
  // It then had a batch axis.
  if (node.HasInput(0)) return Unsupported("sequence_lens is not supported");
  const Values inputs = node.InputsFrom(1);
  const Value yes = node.Scalar(kBool, 1);
  return Outputs(Loop(node.Integer(inputs[0].extent(0)), {yes},
                      [&](const Value& index, const Values& /*state*/) -> Turn {
                        Values own = inputs;
                        for (Value& input : own) input = RowAt(input, index);
                        const absl::StatusOr<Values> outputs = ScanOnce(node, own);
                        node.Fail(outputs.status());
                        return {yes, {}, outputs.value_or(Values(node.output_count(), yes))};
                      })
                     .outputs);
}

}  // namespace

Converters ControlConverters() {
  return {
      {"If", 1, 1, If},
      {"Loop", 0, INT32_MAX, GeneralLoop, Converter::Takes::kAnything},
      {"Scan", 0, INT32_MAX, Scan},
  };
}

}  // namespace tenon::onnx_import
