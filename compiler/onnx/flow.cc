#include "compiler/onnx/flow.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/walk.h"

namespace tenon::onnx_import {
namespace {

using graph::Exprs;
using graph::Type;

// Turns that are written out share their kernels and one arena, and ask nothing of the host.
constexpr int64_t kMaxUnrolledTurns = 2048;

// The types that cover those of `types` and of `values`. Where they differ, they have new symbols,
// which are added to `own`.
std::vector<Type> Joined(std::vector<Type> types, const Values& values, Extents& own,
                         Composer& composer) {
  for (size_t i = 0; i < types.size() && composer.status().ok(); ++i) {
    const Type& other = values[i].expr()->type;
    const TensorType& tensor = types[i].tensor;
    if (!types[i].is_tensor() || !other.is_tensor() || tensor.dtype != other.tensor.dtype ||
        tensor.rank() != other.tensor.rank()) {
      composer.Fail(Unsupported("the data decides between ", types[i], " and ", other,
                                ", which must be tensors of one dtype and rank"));
      break;
    }
    Extents shape = types[i].extents();
    for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
      const bool is_own = std::ranges::count(own, shape[axis]) > 0;
      if (!is_own && shape[axis] != values[i].extent(axis))
        shape[axis] = own.emplace_back(Extent::Symbol());
    }
    types[i] = Type::Of(tensor.dtype, shape);
  }
  return types;
}

Values Fields(const Expr& tuple, Composer& composer) {
  Values fields;
  for (int64_t i = 0; i < std::ssize(tuple->type.parts); ++i)
    fields.push_back(composer.Keep(MakeProjection(tuple, i, tuple->origin)));
  return fields;
}

// Gives each value that `body` takes from outside a parameter, so that it is computed once, before
// the loop.
Built Close(const Expr& body, Exprs& parameters, Exprs& arguments) {
  const Exprs order = PostOrder(body);
  const std::unordered_set<const graph::Node*> varying = VaryingNodes(order);
  std::unordered_set<Expr> inside(parameters.begin(), parameters.end());
  std::unordered_map<Expr, Expr> passed;
  inside.insert(body);
  for (const Expr& node : order) {
    if (std::ranges::any_of(node->operands,
                            [&](const Expr& each) { return inside.contains(each); }))
      inside.insert(node);
    if (!inside.contains(node)) continue;
    for (const Expr& operand : node->operands) {
      if (inside.contains(operand) || passed.contains(operand) ||
          !varying.contains(operand.get()) || operand->Is<graph::Global>())
        continue;
      arguments.push_back(operand);
      passed[operand] = parameters.emplace_back(
          MakeNode(graph::Variable{absl::StrCat("fixed", passed.size())}, {}, operand->type));
    }
  }
  return graph::Rewrite(body, [&](const Expr& node, Exprs operands) -> Built {
    if (passed.contains(node)) return passed.at(node);
    return inside.contains(node) ? WithOperands(node, std::move(operands)) : node;
  });
}

// `sample` has the types of the outputs of a turn.
Values NoOutputs(const Values& sample) {
  Values none;
  for (const Value& output : sample) {
    Extents shape = output.shape();
    std::ranges::replace_if(shape, &Extent::is_open, 0);
    shape.insert(shape.begin(), 0);
    none.push_back(output.Like(0).Broadcast(shape));
  }
  return none;
}

Turn LoopInVm(const Value& count, const Turn& first,
              absl::FunctionRef<Turn(const Value&, const Values&)> body) {
  Composer& composer = count.composer();
  const size_t size = first.state.size();
  Values unknown;
  for (const Value& value : first.state)
    unknown.push_back(composer.Keep(MakeNode(graph::Variable{"state"}, {}, value.expr()->type)));
  const Values none =
      NoOutputs(body(composer.Keep(graph::MakeVariable("turn", {kInt64, {}})), unknown).outputs);

  Values state = first.state;
  state.insert(state.begin(), {first.goes_on & (0 < count), count.Like(0)});
  state.insert(state.end(), none.begin(), none.end());
  state = While(state, [&](const Values& now) {
    const Turn turn = body(now[1], {now.begin() + 2, now.end() - std::ssize(none)});
    Values next = turn.state;
    next.insert(next.begin(), {turn.goes_on & (now[1] + 1 < count), now[1] + 1});
    for (size_t i = 0; i < none.size(); ++i)
      next.push_back(Concatenate({now[2 + size + i], turn.outputs[i].Unsqueeze(0)}, 0));
    return next;
  });
  return {state[0],
          {state.begin() + 2, state.end() - std::ssize(none)},
          {state.end() - std::ssize(none), state.end()}};
}

}  // namespace

std::optional<int64_t> KnownInt(const Value& value) {
  const auto* literal = value.expr()->As<graph::Literal>();
  if (literal == nullptr || value.count() != 1 || value.dtype().is_float()) return std::nullopt;
  return literal->value.GetInt(0);
}

Values Choose(const Value& condition, const Values& if_true, const Values& if_false) {
  if (const std::optional<int64_t> known = KnownInt(condition))
    return *known != 0 ? if_true : if_false;
  Composer& composer = condition.composer();
  const graph::Origin& origin = composer.build().origin();
  Extents own;
  const Type type = Type::TupleOf(Joined(TypesOf(ExprsOf(if_true)), if_false, own, composer));
  return Fields(MakeNode(graph::If{},
                         {condition.expr(), MakeTuple(ExprsOf(if_true), origin),
                          MakeTuple(ExprsOf(if_false), origin)},
                         type, origin),
                composer);
}

// def @loop(state, fixed) { if (state.0) { @loop(step(state), fixed) } else { state } }
Values While(const Values& state, absl::FunctionRef<Values(const Values&)> step) {
  Composer& composer = state[0].composer();
  const graph::Origin& origin = composer.build().origin();
  std::vector<Type> types = TypesOf(ExprsOf(state));
  Values now;
  Values next;
  Extents own;
  for (size_t known = SIZE_MAX; known != own.size(); types = Joined(types, next, own, composer)) {
    known = own.size();
    now.clear();
    for (const Type& type : types)
      now.push_back(
          composer.Keep(MakeNode(graph::Variable{absl::StrCat("state", now.size())}, {}, type)));
    next = step(now);
  }
  Exprs parameters = ExprsOf(now);
  Exprs arguments = ExprsOf(state);
  const Value closed = composer.Keep(Close(MakeTuple(ExprsOf(next)), parameters, arguments));
  if (!composer.status().ok()) return state;

  const Type result = WithNewSymbols(Type::TupleOf(types));
  Type type{.kind = Type::Kind::kFunction, .parts = TypesOf(parameters)};
  type.parts.push_back(result);
  const std::string name = absl::StrCat("loop", composer.module().functions.size());
  const auto call = [&](Exprs operands) {
    operands.insert(operands.begin(), MakeNode(graph::Global{name}, {}, type, origin));
    return MakeNode(graph::Call{}, std::move(operands), result, origin);
  };
  Exprs again = closed.expr()->operands;
  again.insert(again.end(), parameters.begin() + std::ssize(state), parameters.end());
  const Expr body = MakeNode(
      graph::If{}, {parameters[0], call(again), MakeTuple(ExprsOf(now), origin)}, result, origin);
  composer.module().functions[name] = MakeFunction(parameters, body, {}, origin);
  return Fields(call(arguments), composer);
}

Turn Loop(const Value& count, Turn first,
          absl::FunctionRef<Turn(const Value& index, const Values& state)> body) {
  const int64_t turns = KnownInt(count).value_or(0);
  if (turns < 1 || turns > kMaxUnrolledTurns || KnownInt(first.goes_on) != 1)
    return LoopInVm(count, first, body);
  Turn turn = first;
  std::vector<Values> outputs;
  for (int64_t index = 0;
       index < turns && KnownInt(turn.goes_on) != 0 && count.composer().status().ok(); ++index) {
    if (!KnownInt(turn.goes_on)) return LoopInVm(count, first, body);
    turn = body(count.Like(Real(index)), turn.state);
    outputs.resize(turn.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(turn.outputs[i]);
  }
  if (outputs.empty() && !count.composer().status().ok()) return body(count, first.state);
  for (size_t i = 0; i < outputs.size(); ++i) turn.outputs[i] = Stack(outputs[i], 0);
  return turn;
}

// The index is a vector, and so is no part of the kernel.
Value RowAt(const Value& rows, const Value& index) {
  return rows.Take(0, index.Reshape({1})).Squeeze(0);
}

}  // namespace tenon::onnx_import
