#include "compiler/ops/recurrence.h"

#include <algorithm>
#include <string>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::SymbolicType;
using graph::TypeQuery;
using loop::Exprs;

// A task keeps some rows of gates in memory of its own.
constexpr int64_t kMaxSize = 1 << 16;

absl::Status RequireShape(const TypeQuery& query, size_t argument, std::string_view name,
                          const Exprs& wanted) {
  const Exprs& shape = query.arguments[argument].shape;
  loop::Expr fits = loop::Bool(shape.size() == wanted.size());
  for (size_t axis = 0; axis < std::min(shape.size(), wanted.size()); ++axis)
    fits = And(fits, Same(shape[axis], wanted[axis]));
  return query.Require(fits, "its ", name, " must have the shape ",
                       ShapeText(SymbolicType{kInt64, wanted}.ToTensorType().shape));
}

absl::StatusOr<SymbolicType> Infer(const TypeQuery& query) {
  TENON_ASSIGN_OR_RETURN(const Recurrence layer, Recurrence::Of(query.attributes));
  const std::vector<SymbolicType>& types = query.arguments;
  const SymbolicType& inputs = types[0];
  TENON_RETURN_IF_ERROR(RequireOneDType({inputs, types[1], types[2], types[4]}));
  if (!inputs.dtype.is_float() || types[3].dtype != kInt64)
    return InputError("it takes floating-point numbers, and lengths of int64");
  if (inputs.rank() != 5)
    return InputError("its inputs must be [steps, batch, directions, gates, size]");
  const loop::Expr& steps = inputs.shape[0];
  const loop::Expr& batch = inputs.shape[1];
  const int64_t directions = AsInt(inputs.shape[2]).value_or(0);
  const int64_t size = AsInt(inputs.shape[4]).value_or(0);
  if (directions < 1 || directions > 2 || size < 1 || size > kMaxSize)
    return InputError("it needs 1 or 2 directions, and a fixed size from 1 to ", kMaxSize);
  const int64_t named = std::ssize(layer.activations);
  if (named != layer.functions && named != directions * layer.functions)
    return InputError("it needs ", layer.functions, " activations for a direction");

  TENON_RETURN_IF_ERROR(
      RequireShape(query, 0, "inputs", {steps, batch, directions, layer.gates, size}));
  if (!query.attributes.contains("lanes"))
    TENON_RETURN_IF_ERROR(RequireShape(query, 1, "weights", {directions, layer.gates, size, size}));
  TENON_RETURN_IF_ERROR(
      RequireShape(query, 2, "initial state", {layer.states, directions, batch, size}));
  TENON_RETURN_IF_ERROR(RequireShape(query, 3, "lengths", {batch}));
  TENON_RETURN_IF_ERROR(RequireShape(query, 4, "vectors", {directions, layer.vectors, size}));
  return SymbolicType{inputs.dtype, {steps + layer.states, directions, batch, size}};
}

}  // namespace

absl::StatusOr<Recurrence> Recurrence::Of(const graph::Attributes& attributes) {
  const std::string& cell = attributes.Text("cell");
  TENON_ASSIGN_OR_RETURN(const std::vector<Activation> activations,
                         ParseActivations(attributes.Text("activations")));
  if (cell == "rnn") return Recurrence{Kind::kRnn, 1, 1, 1, 0, activations};
  if (cell == "gru")
    return Recurrence{Kind::kGru, 3, 1, 2, attributes.Flag("linear_before_reset") ? 1 : 0,
                      activations};
  if (cell == "lstm")
    return Recurrence{Kind::kLstm, 4, 2, 3, attributes.Flag("peepholes") ? 3 : 0, activations};
  return InputError("its cell is \"", absl::CHexEscape(cell), "\"; it may be rnn, gru or lstm");
}

std::vector<graph::Op> RecurrenceOps() {
  const graph::Op plain = {
      .name = "nn.recurrent",
      .arity = 5,
      .fusion = graph::Fusion::kOpaque,
      .role = graph::Role::kRecurrence,
      .attributes = {{"cell", "", true},
                     {"activations", "", true},
                     {"reverse", false},
                     {"clip", -1.0},
                     {"linear_before_reset", false},
                     {"peepholes", false},
                     {"input_forget", false}},
      .infer = Infer,
      .loops = RecurrenceLoops,
  };
  graph::Op packed = plain;
  packed.name = "packed.recurrent";
  packed.role = graph::Role::kNone;
  packed.attributes.insert(packed.attributes.end(), {{"rows", 0, true}, {"lanes", 0, true}});
  packed.internal = true;
  return {plain, packed};
}

}  // namespace tenon::ops
