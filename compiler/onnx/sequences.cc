// ONNX's sequences and optionals, whose length or presence is known at compile time. A sequence is
// a tuple.

#include <algorithm>

#include "base/status.h"
#include "compiler/onnx/node.h"

namespace tenon::onnx_import {
namespace {

constexpr int64_t kMaxLength = 1 << 16;

Built Sequence(graph::Exprs elements) {
  return graph::MakeTuple({graph::MakeTuple(std::move(elements))});
}

// An operator on a sequence, which it may change.
Converter OnSequence(std::string_view op_type, int required, int most,
                     Built (*convert)(Node&, graph::Exprs&)) {
  const auto checked = [convert](Node& node) -> Built {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (node.HasInput(i) && node.input(i)->Is<graph::Tuple>() != (i == 0))
        return InputError("its first input, and no other, must be a sequence");
    }
    graph::Exprs elements = node.input(0)->operands;
    return convert(node, elements);
  };
  return {op_type, required, most, checked, Converter::Takes::kAnything};
}

// By default, the last that there may be.
absl::StatusOr<int64_t> PositionIn(const Node& node, size_t input, int64_t length, int64_t last) {
  TENON_ASSIGN_OR_RETURN(const int64_t position, node.IntInput(input, last));
  if (position < -length || position > last)
    return InputError("a sequence of ", length, " has no position ", position);
  return position < 0 ? position + length : position;
}

Built At(Node& node, graph::Exprs& elements) {
  TENON_ASSIGN_OR_RETURN(const int64_t position,
                         PositionIn(node, 1, std::ssize(elements), std::ssize(elements) - 1));
  return elements[position];
}

Built Insert(Node& node, graph::Exprs& elements) {
  TENON_ASSIGN_OR_RETURN(const int64_t position,
                         PositionIn(node, 2, std::ssize(elements), std::ssize(elements)));
  elements.insert(elements.begin() + position, node.input(1));
  return Sequence(elements);
}

Built Erase(Node& node, graph::Exprs& elements) {
  TENON_ASSIGN_OR_RETURN(const int64_t position,
                         PositionIn(node, 1, std::ssize(elements), std::ssize(elements) - 1));
  elements.erase(elements.begin() + position);
  return Sequence(elements);
}

Built Join(Node& node, graph::Exprs& elements) {
  if (elements.empty()) return InputError("its sequence is empty");
  Values parts;
  for (const Expr& element : elements) parts.push_back(node.Keep(element));
  const int64_t axis = node.Int("axis", 0);
  return node.Flag("new_axis") ? Stack(parts, axis) : Concatenate(parts, axis);
}

Built SplitToSequence(Node& node) {
  const int64_t axis = node.Int("axis", 0);
  const int64_t extent = node[0].FixedExtent(axis);
  const bool squeezes = !node.Flag("keepdims", true) && !node.HasInput(1);
  TENON_ASSIGN_OR_RETURN(const Ints sizes, node.HasInput(1) ? node.IntsInput(1) : Ints{1});
  const bool repeats = !node.HasInput(1) || node[1].rank() == 0;
  graph::Exprs parts;
  int64_t start = 0;
  for (int64_t i = 0; repeats ? start < extent : i < std::ssize(sizes); ++i) {
    const int64_t size = repeats ? std::min(sizes[0], extent - start) : sizes[i];
    if (size < 0 || size > extent - start || i == kMaxLength)
      return InputError("its sizes do not fit an extent of ", extent);
    parts.push_back(
        (squeezes ? node[0].At(axis, start) : node[0].Slice(axis, start, start + size)).expr());
    start += size;
  }
  if (start != extent) return InputError("its sizes must add up to ", extent);
  return Sequence(parts);
}

Built Empty(Node& node) {
  node.Ignore("dtype");
  return Sequence({});
}

Built Same(Node& node) { return graph::MakeTuple({node.input(0)}); }

}  // namespace

Converters SequenceConverters() {
  return {
      {"Identity", 1, 1, Same, Converter::Takes::kAnything},
      {"OptionalGetElement", 1, 1, Same, Converter::Takes::kAnything},
      {"OptionalHasElement", 0, 1,
       [](Node& node) { return ops::Scalar(kBool, node.HasInput(0) ? 1 : 0); },
       Converter::Takes::kAnything},
      {"SequenceConstruct", 1, Converter::kAnyCount,
       [](Node& node) { return Sequence(node.inputs()); }},
      {"SequenceEmpty", 0, 0, Empty},
      {"SplitToSequence", 1, 2, SplitToSequence},
      OnSequence("ConcatFromSequence", 1, 1, Join),
      OnSequence("SequenceAt", 2, 2, At),
      OnSequence("SequenceErase", 1, 2, Erase),
      OnSequence("SequenceInsert", 2, 3, Insert),
      OnSequence("SequenceLength", 1, 1,
                 [](Node&, graph::Exprs& elements) -> Built {
                   return ops::Scalar(kInt64, Real(std::ssize(elements)));
                 }),
  };
}

}  // namespace tenon::onnx_import
