// ONNX's sequences and optionals. A sequence stays listed for as long as its length and the
// positions are known at compile time: see packed_sequence.h.

#include <optional>
#include <utility>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/onnx/control.h"
#include "compiler/onnx/flow.h"
#include "compiler/onnx/node.h"
#include "compiler/onnx/packed_sequence.h"
#include "compiler/ops/shapes.h"

namespace tenon::onnx_import {
namespace {

using graph::Exprs;

// A split into more parts than this is packed.
constexpr int64_t kMaxListed = 256;

Built Listed(Exprs tensors) { return graph::MakeTuple({graph::MakeTuple(std::move(tensors))}); }

Built Packed(const PackedSequence& sequence) { return Outputs({sequence.AsValue()}); }

Extent LengthOf(const Value& sequence) {
  return IsListed(sequence.expr()) ? Extent(sequence.expr()->operands.size())
                                   : PackedSequence::Of(sequence).length();
}

// An operator whose first input is a sequence.
Converter OnSequence(std::string_view op_type, int required, int most, Built (*convert)(Node&)) {
  const auto checked = [convert](Node& node) -> Built {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (node.HasInput(i) &&
          !(i == 0 ? IsSequence(node.input(i)) : node.input(i)->type.is_tensor()))
        return InputError("its first input must be a sequence, and the others tensors");
    }
    return convert(node);
  };
  return {op_type, required, most, checked, Converter::Takes::kAnything};
}

// A position in a sequence, of which `beyond` may lie past its end.
struct Position {
  Value scalar;
  std::optional<int64_t> in_list;  // If the sequence is listed, and it is known.
};

// By default, the last that there may be.
absl::StatusOr<Position> PositionIn(Node& node, size_t input, int64_t beyond) {
  const Extent length = LengthOf(node[0]);
  const Value given = node.HasInput(input) ? node[input] : node.Integer(length - 1 + beyond);
  if (!given.dtype().is_integer() || SurelyDiffer(given.count(), 1))
    return InputError("its position must be one integer, and is ", given.expr()->type);
  if (length + beyond == 0) return InputError("its sequence is empty");
  Position position{given.Reshape({}).Cast(kInt64)};
  if (!IsListed(node.input(0))) return position;
  const int64_t size = length.typical();
  const absl::StatusOr<int64_t> known = node.IntInput(input, size - 1 + beyond);
  if (known.ok() && (*known < -size || *known >= size + beyond))
    return InputError("a sequence of ", size, " has no position ", *known);
  if (known.ok()) position.in_list = *known < 0 ? *known + size : *known;
  return position;
}

Built At(Node& node) {
  TENON_ASSIGN_OR_RETURN(const Position position, PositionIn(node, 1, /*beyond=*/0));
  if (position.in_list) return node.input(0)->operands[*position.in_list];
  return PackedSequence::Of(node[0]).At(position.scalar);
}

// `sequence` may be an empty list, and then takes its form from `tensor`.
PackedSequence PackedFor(const Value& sequence, const Value& tensor) {
  if (!sequence.expr()->operands.empty()) return PackedSequence::Of(sequence);
  return PackedSequence::Empty(sequence.composer(), tensor.dtype(),
                               {tensor.shape().begin(), tensor.shape().end()});
}

Value Appended(const Value& sequence, const Value& tensor) {
  if (IsPacked(sequence.expr())) return PackedSequence::Of(sequence).Append(tensor).AsValue();
  Exprs tensors = sequence.expr()->operands;
  tensors.push_back(tensor.expr());
  return {sequence.composer(), graph::MakeTuple(std::move(tensors))};
}

Built Insert(Node& node) {
  if (!node.HasInput(2)) return Outputs({Appended(node[0], node[1])});
  TENON_ASSIGN_OR_RETURN(const Position position, PositionIn(node, 2, /*beyond=*/1));
  if (position.in_list) {
    Exprs tensors = node.input(0)->operands;
    tensors.insert(tensors.begin() + *position.in_list, node.input(1));
    return Listed(tensors);
  }
  const PackedSequence sequence = PackedFor(node[0], node[1]);
  const bool is_end = node.extents().FormulaOf(position.scalar.expr()) == sequence.length();
  return Packed(is_end ? sequence.Append(node[1]) : sequence.Insert(position.scalar, node[1]));
}

Built Erase(Node& node) {
  TENON_ASSIGN_OR_RETURN(const Position position, PositionIn(node, 1, /*beyond=*/0));
  if (!position.in_list) return Packed(PackedSequence::Of(node[0]).Erase(position.scalar));
  Exprs tensors = node.input(0)->operands;
  tensors.erase(tensors.begin() + *position.in_list);
  return Listed(tensors);
}

// The state after a loop of `count` turns that collects nothing.
absl::StatusOr<Values> Repeat(const Extent& count, const Values& state,
                              absl::FunctionRef<Values(const Value&, const Values&)> step) {
  Composer& composer = state[0].composer();
  const Value yes = composer.Scalar(kBool, 1);
  return Loop(composer.Integer(count), {yes, state},
              [&](const Value& index, const Values& now) { return Turn{yes, step(index, now)}; });
}

Built JoinPacked(const PackedSequence& sequence, int64_t axis, bool is_new) {
  const Extent has_any = IsLess(0, sequence.length());
  const auto first = [&](const Value& tensor) {
    return is_new ? tensor.Unsqueeze(0) : tensor.MoveAxis(axis, 0);
  };
  if (const std::optional<Value> rows = sequence.AsRows()) {
    const Value stack = rows->Require(has_any, "its sequence is empty");
    if (is_new) return stack.MoveAxis(0, axis);
    TENON_ASSIGN_OR_RETURN(axis, ops::NormalAxis(axis, stack.rank() - 1));
    return stack.MoveAxis(0, axis).Regroup(axis, 2, {stack.extent(0) * stack.extent(axis + 1)});
  }
  const Value zero = sequence.table().Like(0);
  const Value head = first(sequence.At(zero.Require(has_any, "its sequence is empty")));
  TENON_ASSIGN_OR_RETURN(
      const Values joined,
      Repeat(sequence.length() - 1, {head}, [&](const Value& index, const Values& rows) -> Values {
        return {AppendRows(rows[0], first(sequence.At(index + 1)))};
      }));
  Value rows = is_new ? joined[0].WithExtent(0, sequence.length()) : joined[0];
  // The loop lets these differ while no row is there yet.
  for (int64_t other = 1; other < rows.rank(); ++other)
    rows = rows.WithExtent(other, head.extent(other));
  return rows.MoveAxis(0, axis);
}

Built Join(Node& node) {
  const int64_t axis = node.Int("axis", 0);
  const bool is_new = node.Flag("new_axis");
  if (IsPacked(node.input(0))) return JoinPacked(PackedSequence::Of(node[0]), axis, is_new);
  const Values parts = Flatten({node[0]});
  if (parts.empty()) return InputError("its sequence is empty");
  return is_new ? Stack(parts, axis) : Concatenate(parts, axis);
}

// Cuts `count` parts off `data`, one after another. `size_of` gets a part's index and its start.
Built SplitInLoop(const Value& data, int64_t axis, const Extent& count,
                  absl::FunctionRef<Value(const Value&, const Value&)> size_of) {
  Composer& composer = data.composer();
  const Values first = {{composer, graph::MakeTuple({})}, composer.Integer(0)};
  TENON_ASSIGN_OR_RETURN(
      const Values last, Repeat(count, first, [&](const Value& index, const Values& now) -> Values {
        const Value size = size_of(index, now[1]);
        return {Appended(now[0], data.Part(axis, now[1].AsExtent(), size.AsExtent())),
                now[1] + size};
      }));
  const Extent is_whole = IsEqual(last[1].AsExtent(), data.extent(axis));
  Values tensors = Flatten({last[0]});
  for (Value& tensor : tensors)
    tensor = tensor.Require(is_whole, "its sizes must add up to the extent of the axis");
  return Outputs(Unflatten({last[0]}, tensors));
}

Built SplitBySizes(const Value& data, int64_t axis, const Extents& sizes) {
  Extent total = 0;
  for (const Extent& size : sizes) {
    if (size.most() < 0 || size.least() > data.extent(axis).most())
      return InputError("its sizes do not fit an extent of ", data.extent(axis));
    total = total + size;
  }
  const Value whole = data.Require(IsEqual(total, data.extent(axis)),
                                   "its sizes must add up to the extent of the axis");
  Exprs parts;
  Extent start = 0;
  for (const Extent& size : sizes) {
    parts.push_back(whole.Part(axis, start, size).expr());
    start = start + size;
  }
  return Listed(parts);
}

// Into parts of one size, of which the last may be shorter.
Built SplitEvenly(const Value& data, int64_t axis, const Extent& size) {
  const Extent extent = data.extent(axis);
  const Value checked = data.Require(IsLess(0, size), "its size must be positive");
  TENON_RETURN_IF_ERROR(data.composer().status());
  const Extent count = CeilDivide(extent, Max(size, 1));
  if (!count.is_open() && count.typical() <= kMaxListed) {
    Extents sizes;
    for (int64_t i = 0; i < count.typical(); ++i) sizes.push_back(Min(size, extent - i * size));
    return SplitBySizes(checked, axis, sizes);
  }
  if (extent % size == 0) {
    return Packed(PackedSequence::OfRows(
        checked.Regroup(axis, 1, {count, size}).MoveAxis(data.Axis(axis), 0)));
  }
  return SplitInLoop(checked, axis, count, [&](const Value& /*index*/, const Value& start) {
    return Min(extent - start, size);
  });
}

bool IsAllOnes(const Expr& value) {
  return value->Calls(graph::Role::kRepeat) && graph::ScalarOf(value->operands[0]) == 1;
}

Built SplitToSequence(Node& node) {
  const Value data = node[0];
  const int64_t axis = node.Int("axis", 0);
  const Extent extent = data.extent(axis);
  const bool keeps_axis = node.Flag("keepdims", true);
  if (!node.HasInput(1)) {
    if (keeps_axis) return SplitEvenly(data, axis, 1);
    if (extent.is_open() || extent.typical() > kMaxListed)
      return Packed(PackedSequence::OfRows(data.MoveAxis(axis, 0)));
    Exprs parts;
    for (int64_t i = 0; i < extent.typical(); ++i) parts.push_back(data.At(axis, i).expr());
    return Listed(parts);
  }
  const Value sizes = node[1];
  if (!sizes.dtype().is_integer() || sizes.rank() > 1)
    return InputError("its split must be an integer or a vector of them, and is ",
                      sizes.expr()->type);
  if (sizes.rank() == 0) return SplitEvenly(data, axis, sizes.AsExtent());
  // PyTorch takes the rows of an open axis by a vector of ones.
  if (sizes.count().is_open() && IsAllOnes(sizes.expr())) {
    const Extent is_whole = IsEqual(sizes.count(), extent);
    return SplitEvenly(data.Require(is_whole, "its sizes must add up to the extent of the axis"),
                       axis, 1);
  }
  if (SmallTensors::IsSmall(*sizes.expr()) ||
      (sizes.count().most() <= kMaxListed && node.Evaluate(1).ok()))
    return SplitBySizes(data, axis, sizes.AsExtents());
  return SplitInLoop(data, axis, sizes.count(), [&](const Value& index, const Value& /*start*/) {
    return RowAt(sizes, index).Cast(kInt64);
  });
}

// The inputs that are no sequences are the same in every turn.
Built Map(Node& node) {
  if (!IsSequence(node.input(0))) return InputError("its first input must be a sequence");
  if (node.output_count() == 0) return InputError("it has no output");
  TENON_ASSIGN_OR_RETURN(const Subgraph body, FindSubgraph(node, "body", std::ssize(node.inputs()),
                                                           node.output_count()));
  const Values inputs = node.InputsFrom(0);
  const Extent length = LengthOf(inputs[0]);
  Value count = node.Integer(length);
  for (const Value& input : inputs) {
    if (IsSequence(input.expr()))
      count = count.Require(IsEqual(LengthOf(input), length), "its sequences differ in length");
  }
  const Value yes = node.Scalar(kBool, 1);
  const Values empty(node.output_count(), {node, graph::MakeTuple({})});
  if (length == 0) return Outputs(empty);
  const auto turn = [&](const Value& index, Values outputs) {
    Values arguments = inputs;
    for (Value& argument : arguments) {
      const Expr given = argument.expr();
      if (IsListed(given) && (given->operands.empty() || KnownInt(index))) {
        argument = given->operands.empty() ? node.Keep(InputError("its sequences differ in length"))
                                           : node.Keep(given->operands[*KnownInt(index)]);
      } else if (IsSequence(given)) {
        argument = PackedSequence::Of(argument).At(index);
      }
    }
    const Values results = Call(node, body, arguments);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!results[i].expr()->type.is_tensor()) node.Fail(InputError("its body must give tensors"));
      if (node.status().ok()) outputs[i] = Appended(outputs[i], results[i]);
    }
    return Turn{yes, outputs};
  };
  TENON_ASSIGN_OR_RETURN(const Values outputs, Loop(count, {yes, empty}, turn));
  return Outputs(outputs);
}

Built Empty(Node& node) {
  node.Ignore("dtype");
  return Listed({});
}

Built Same(Node& node) { return graph::MakeTuple({node.input(0)}); }

Built Optional(Node& node) {
  node.Ignore("type");
  return graph::MakeTuple({node.HasInput(0) ? node.input(0) : Nothing()});
}

Built GetElement(Node& node) {
  return IsNothing(node.input(0)) ? InputError("its optional is empty") : Same(node);
}

Built HasElement(Node& node) {
  return ops::Scalar(kBool, node.HasInput(0) && !IsNothing(node.input(0)) ? 1 : 0);
}

}  // namespace

Converters SequenceConverters() {
  constexpr Converter::Takes kAnything = Converter::Takes::kAnything;
  return {
      {"Identity", 1, 1, Same, kAnything},
      {"Optional", 0, 1, Optional, kAnything},
      {"OptionalGetElement", 1, 1, GetElement, kAnything},
      {"OptionalHasElement", 0, 1, HasElement, kAnything},
      {"SequenceConstruct", 1, Converter::kAnyCount,
       [](Node& node) { return Listed(node.inputs()); }},
      {"SequenceEmpty", 0, 0, Empty},
      {"SequenceMap", 1, Converter::kAnyCount, Map, kAnything},
      {"SplitToSequence", 1, 2, SplitToSequence},
      OnSequence("ConcatFromSequence", 1, 1, Join),
      OnSequence("SequenceAt", 2, 2, At),
      OnSequence("SequenceErase", 1, 2, Erase),
      OnSequence("SequenceInsert", 2, 3, Insert),
      OnSequence("SequenceLength", 1, 1,
                 [](Node& node) -> Built { return node.Integer(LengthOf(node[0])); }),
  };
}

}  // namespace tenon::onnx_import
