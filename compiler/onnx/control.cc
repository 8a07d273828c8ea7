// ONNX's If, Loop and Scan.

#include "compiler/onnx/control.h"

#include <algorithm>
#include <ranges>

#include "base/status.h"
#include "compiler/onnx/cases.h"
#include "compiler/onnx/flow.h"
#include "compiler/onnx/packed_sequence.h"
#include "compiler/onnx/refusals.h"

namespace tenon::onnx_import {
namespace {

using Branch = absl::StatusOr<Values>;

Value ScalarOf(const Value& value, DType dtype) {
  if (value.expr()->type.is_tensor() && value.dtype() == dtype) return value.Reshape({});
  return value.composer().Keep(
      InputError("it needs a scalar ", dtype.name(), ", and has ", Describe(value.expr())));
}

Branch ConvertBranch(Node& node, const Subgraph& graph) {
  Values outputs = Call(node, graph, {});
  TENON_RETURN_IF_ERROR(node.TakeStatus());
  return outputs;
}

// The one branch that is left. The call fails with `message` if it should take the other.
Built OnlyBranch(const Value& condition, bool side, const Values& outputs,
                 const std::string& message) {
  const Extent truth = condition.Cast(kInt64).AsExtent();
  Values tensors = Flatten(outputs);
  for (Value& tensor : tensors) tensor = tensor.Require(IsEqual(truth, side ? 1 : 0), message);
  TENON_RETURN_IF_ERROR(condition.composer().status());
  return Outputs(Unflatten(outputs, tensors));
}

absl::Status ErrorOf(const Branch& if_true, const Branch& if_false) {
  Refusals refusals;
  for (const absl::Status& status : {if_true.status(), if_false.status()}) {
    if (status.ok()) continue;
    if (!IsRefusal(status)) return status;
    refusals.Add(status, status.message());
  }
  return refusals.ToStatus();
}

Built If(Node& node) {
  TENON_ASSIGN_OR_RETURN(const Subgraph yes,
                         FindSubgraph(node, "then_branch", 0, node.output_count()));
  TENON_ASSIGN_OR_RETURN(const Subgraph no,
                         FindSubgraph(node, "else_branch", 0, node.output_count()));
  const Value condition = ScalarOf(node[0], kBool);
  TENON_RETURN_IF_ERROR(node.status());
  const std::optional<Extent> formula = node.extents().FormulaOf(condition.expr());
  if (formula && !formula->is_open()) return Outputs(Call(node, *formula != 0 ? yes : no, {}));

  const int64_t time = node.extents().time();
  const Branch if_true = ConvertBranch(node, yes);
  const Branch if_false = ConvertBranch(node, no);
  absl::Status error = ErrorOf(if_true, if_false);
  // Static shapes are the fast ones, and a branch that is not taken need not make sense.
  if (!error.ok() || TypesOf(ExprsOf(*if_true)) != TypesOf(ExprsOf(*if_false))) {
    if (const absl::StatusOr<Tensor> given = node.Evaluate(0); given.ok()) {
      TENON_ASSIGN_OR_RETURN(const Values taken, given->GetInt(0) != 0 ? if_true : if_false);
      return Outputs(taken);
    }
  }
  if (!error.ok()) {
    // A branch may be meant for other sizes, or for a later turn.
    const bool is_excused = (formula || yes.is_in_loop) && absl::IsInvalidArgument(error);
    if (!is_excused || (!if_true.ok() && !if_false.ok())) return error;
    return OnlyBranch(condition, if_true.ok(), if_true.ok() ? *if_true : *if_false,
                      std::string(error.message()));
  }

  const Branch both = Choose(condition, *if_true, *if_false, time);
  if (both.ok()) return Outputs(*both);
  if (!formula || !absl::IsUnimplemented(both.status())) return both.status();
  const bool side = node.cases().Take(*formula, node.build().origin().name);
  const Values& taken = side ? *if_true : *if_false;
  if (node.extents().IsFromInputs(*formula)) return Outputs(taken);
  return OnlyBranch(condition, side, taken,
                    "the data takes a branch that the compiled model lacks, since it gives "
                    "another rank");
}

// A body's outputs after its state are stacked, and so must be tensors.
Turn TurnOf(const Value& goes_on, const Values& results, int64_t state_size) {
  const auto outputs = results.begin() + state_size;
  for (const Value& output : std::ranges::subrange(outputs, results.end())) {
    if (!output.expr()->type.is_tensor())
      goes_on.composer().Fail(InputError("a scan output is ", Describe(output.expr())));
  }
  return {goes_on, {results.begin(), outputs}, {outputs, results.end()}};
}

// An input's `value`, as a literal if the job's inputs decide it.
Value AsGiven(Node& node, size_t index, const Value& value) {
  if (KnownInt(value)) return value;
  const absl::StatusOr<Tensor> given = node.Evaluate(index);
  return given.ok() ? node.Table(value.dtype(), {}, given->ToDoubles()) : value;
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
  const auto turn = [&](const Value& index, Values inputs) {
    inputs.insert(inputs.begin(), {index, yes});
    const Values results = Call(node, body, inputs);
    return TurnOf(node.HasInput(1) ? ScalarOf(results[0], kBool) : yes,
                  {results.begin() + 1, results.end()}, size);
  };
  const Value count = ScalarOf(node.InputOr(0, kInt64, 0x1p62), kInt64);
  const Value starts = ScalarOf(node.InputOr(1, kBool, 1), kBool);
  absl::StatusOr<Values> results = Loop(count, {starts, state}, turn);
  // With the count that the job gives, the turns can be written out.
  if (absl::IsUnimplemented(results.status()) && (!KnownInt(count) || !KnownInt(starts))) {
    const Value given_count = AsGiven(node, 0, count);
    const Value given_start = AsGiven(node, 1, starts);
    if (KnownInt(given_count) && KnownInt(given_start))
      results = Loop(given_count, {given_start, state}, turn);
  }
  TENON_RETURN_IF_ERROR(results.status());
  return Outputs(*results);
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
  // The count carries the check, since a loop of no turns reads no row.
  const Extent length = rows[0].extent(0);
  Value count = node.Integer(length);
  for (const Value& each : rows)
    count = count.Require(IsEqual(each.extent(0), length), "its scanned inputs differ in length");
  const Value yes = node.Scalar(kBool, 1);
  const auto turn = [&](const Value& index, Values arguments) {
    for (const Value& each : rows) arguments.push_back(RowAt(each, index));
    return TurnOf(yes, Call(node, body, arguments), size);
  };
  TENON_ASSIGN_OR_RETURN(Values results,
                         Loop(count, {yes, {inputs.begin(), inputs.begin() + size}}, turn));
  for (size_t i = 0; size + i < results.size(); ++i) {
    Value& stacked = results[size + i];
    stacked = Reversed(stacked.WithExtent(0, length), setting("scan_output_directions", i) != 0)
                  .MoveAxis(0, setting("scan_output_axes", i));
  }
  return results;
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
  Values inputs = node.InputsFrom(1);
  for (Value& input : inputs) input = input.WithExtent(0, inputs[0].extent(0));
  const Value yes = node.Scalar(kBool, 1);
  const auto turn = [&](const Value& index, const Values& /*state*/) {
    Values own = inputs;
    for (Value& input : own) input = RowAt(input, index);
    const absl::StatusOr<Values> outputs = ScanOnce(node, own);
    node.Fail(outputs.status());
    return TurnOf(yes, outputs.value_or(Values()), 0);
  };
  TENON_ASSIGN_OR_RETURN(const Values outputs,
                         Loop(node.Integer(inputs[0].extent(0)), {yes}, turn));
  return Outputs(outputs);
}

}  // namespace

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
  node.Fail(results.status());
  Values outputs;
  for (int64_t i = 0; i < graph.output_count; ++i)
    outputs.push_back(node.Keep(results.ok() ? Built((*results)[i]) : results.status()));
  return outputs;
}

Converters ControlConverters() {
  return {
      {"If", 1, 1, If},
      {"Loop", 0, INT32_MAX, GeneralLoop, Converter::Takes::kAnything},
      {"Scan", 0, INT32_MAX, Scan},
  };
}

}  // namespace tenon::onnx_import
