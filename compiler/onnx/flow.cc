#include "compiler/onnx/flow.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/status.h"
#include "compiler/onnx/close_body.h"
#include "compiler/onnx/packed_sequence.h"

namespace tenon::onnx_import {
namespace {

using graph::Exprs;
using graph::Type;
using Types = std::vector<Type>;
using Symbols = std::set<Extent, Extent::Before>;

// Turns that are written out share their kernels and one arena, and need not wait for a GPU.
constexpr int64_t kUnrolledTurns = 128;
// If their shapes differ, each turn has kernels of its own to compile.
constexpr int64_t kUnrolledChangingTurns = 8;
// For a loop that the VM cannot run, such as one whose ranks change.
constexpr int64_t kMaxUnrolledTurns = 2048;

// Types that cover others.
struct Join {
  // Grows whenever a join knows less than the one before it.
  size_t openness() const { return symbols.size() + open_axes; }

  Types types;
  Symbols symbols;  // Its own.
  size_t open_axes = 0;
};

// Where the sides differ, or the first has a symbol of its own, the result has a new one. Axes that
// are equal on both sides share theirs.
Join Joined(const Join& first, const Values& second) {
  Join join;
  std::map<Extent, std::map<Extent, Extent, Extent::Before>, Extent::Before> made;
  for (size_t i = 0; i < second.size(); ++i) {
    Extents shape = first.types[i].extents();
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      const Extent& other = second[i].shape()[axis];
      Extent& extent = shape[axis];
      if (extent == other && !first.symbols.contains(extent)) continue;
      const Extent symbol =
          Extent::Symbol(std::max({extent.typical(), other.typical(), int64_t{1}}));
      extent = made[extent].try_emplace(other, symbol).first->second;
      join.symbols.insert(extent);
      ++join.open_axes;
    }
    join.types.push_back(Type::Of(second[i].dtype(), shape));
  }
  return join;
}

Join JoinOf(const Values& tensors) { return {TypesOf(ExprsOf(tensors))}; }

Values Fields(const Expr& tuple, Composer& composer) {
  Values fields;
  for (int64_t i = 0; i < std::ssize(tuple->type.parts); ++i)
    fields.push_back(composer.Keep(MakeProjection(tuple, i, tuple->origin)));
  return fields;
}

Values Variables(std::string_view name, const Types& types, Composer& composer) {
  Values variables;
  for (const Type& type : types) {
    variables.push_back(
        composer.Keep(MakeNode(graph::Variable{absl::StrCat(name, variables.size())}, {}, type)));
  }
  return variables;
}

template <typename Element>
std::vector<Element> Concatenated(std::vector<Element> head, const std::vector<Element>& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

// Makes one copy of a body serve every turn:
//
//   def @loop(index, state, outputs, fixed) {
//     next = body(index, state, fixed)
//     if (next.goes_on) { @loop(index + 1, next.state, append(outputs, next.outputs), fixed) }
//     else { (next.state, append(outputs, next.outputs)) }
//   }
//
// The body is converted for the first state's types, and again for wider ones until they cover the
// next state.
class VmLoop {
 public:
  VmLoop(const Value& count, const Turn& first)
      : composer_(count.composer()),
        count_(count),
        starts_(first.goes_on & (0 < count)),
        is_counted_(KnownInt(first.goes_on) == 1),
        state_(first.state),
        roles_(state_.size(), Role::kUnknown),
        time_(composer_.extents().time()) {}

  absl::StatusOr<Values> Run(LoopBody body) {
    for (Join join = JoinOf(Flatten(Carried(state_)));;) {
      const OpenExtents::Scope inside(composer_.extents());
      const Value index = Variables("turn", {Type::Of({kInt64, {}})}, composer_)[0];
      const Values variables = Variables("state", join.types, composer_);
      const Values now = StateFrom(variables);
      Turn turn = body(index, now);
      TENON_RETURN_IF_ERROR(composer_.TakeStatus());
      const bool changes_form = Reform(now, turn.state);
      TENON_RETURN_IF_ERROR(composer_.TakeStatus());
      if (changes_form) {
        join = JoinOf(Flatten(Carried(state_)));
        continue;
      }
      turn.state = Flatten(Carried(turn.state));
      Join wider = Joined(join, turn.state);
      if (wider.openness() == join.openness()) return Finish(index, variables, turn, wider.types);
      join = std::move(wider);
    }
  }

 private:
  // A value that every turn hands on as it is, such as a weight, is no part of the state.
  enum class Role : uint8_t { kUnknown, kFixed, kChanging };

  Values Carried(const Values& state) const {
    Values carried;
    for (size_t i = 0; i < state.size(); ++i) {
      if (roles_[i] != Role::kFixed) carried.push_back(state[i]);
    }
    return carried;
  }

  // The whole state, from the tensors that are carried.
  Values StateFrom(const Values& tensors) const {
    const Values carried = Unflatten(Carried(state_), tensors);
    Values state = state_;
    for (size_t i = 0, next = 0; i < state.size(); ++i) {
      if (roles_[i] != Role::kFixed) state[i] = carried[next++];
    }
    return state;
  }

  // Gives the first state and `next` one form, and says whether the first's has changed.
  bool Reform(const Values& now, Values& next) {
    bool changes = false;
    for (size_t i = 0; i < state_.size(); ++i) {
      const bool was_fixed = roles_[i] == Role::kFixed;
      const bool is_fixed = roles_[i] != Role::kChanging && next[i].expr() == now[i].expr();
      roles_[i] = is_fixed ? Role::kFixed : Role::kChanging;
      changes |= is_fixed != was_fixed;
      if (is_fixed) continue;
      const Value covering = Covering(state_[i], next[i], time_);
      changes |= covering.expr() != state_[i].expr();
      state_[i] = covering;
      next[i] = Covering(next[i], covering, time_);
    }
    return changes;
  }

  // The type of an output of all the turns. `own` gives each extent that the body decides.
  Type Stacked(const Value& output, const Extent& turns, Extent (*own)(const Extent&)) const {
    Extents shape = {turns};
    for (const Extent& extent : output.shape())
      shape.push_back(composer_.extents().IsOlder(extent, time_) ? extent : own(extent));
    return Type::Of(output.dtype(), shape);
  }

  Types StackedAnew(const Values& outputs) const {
    const Extent turns = Extent::Symbol();
    Types types;
    for (const Value& output : outputs) {
      types.push_back(Stacked(
          output, turns, [](const Extent& extent) { return Extent::Symbol(extent.typical()); }));
    }
    return types;
  }

  // In `turn`, the state is the tensors that are carried. `types` cover it.
  absl::StatusOr<Values> Finish(const Value& index, const Values& variables, const Turn& turn,
                                const Types& types) {
    const Values outputs = Variables("outputs", StackedAnew(turn.outputs), composer_);
    Values first = Flatten(Carried(state_));
    Values next = turn.state;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Value& output = turn.outputs[i];
      const Type none = Stacked(output, 0, [](const Extent&) { return Extent(0); });
      first.push_back(output.Like(0).Broadcast(none.extents()));
      next.push_back(AppendRows(outputs[i], output.Unsqueeze(0)));
    }
    const Value next_index = index + 1;
    next.insert(next.begin(), {turn.goes_on & (next_index < count_), next_index});

    Exprs parameters = ExprsOf(Concatenated(Concatenated({index}, variables), outputs));
    Exprs arguments = ExprsOf(Concatenated({count_.Like(0)}, first));
    const Type result = Type::TupleOf(Concatenated(types, StackedAnew(turn.outputs)));
    TENON_RETURN_IF_ERROR(composer_.TakeStatus());
    TENON_ASSIGN_OR_RETURN(
        const Expr closed,
        CloseBody(MakeTuple(ExprsOf(next)), composer_.extents(), time_, parameters, arguments));
    Expr last = CallOf(closed->operands, parameters, std::move(arguments), result);
    if (KnownInt(starts_) != 1)
      last = MakeIf(starts_.expr(), last, MakeTuple(ExprsOf(first)), result);

    const Values fields = Fields(last, composer_);
    Values results = StateFrom(fields);
    const std::optional<Extent> turns = is_counted_ && KnownInt(turn.goes_on) == 1
                                            ? composer_.extents().FormulaOf(count_.expr())
                                            : std::nullopt;
    for (auto stacked = fields.end() - std::ssize(outputs); stacked != fields.end(); ++stacked)
      results.push_back(turns ? stacked->WithExtent(0, Max(*turns, 0)) : *stacked);
    TENON_RETURN_IF_ERROR(composer_.TakeStatus());
    return results;
  }

  Expr MakeIf(const Expr& condition, const Expr& yes, const Expr& no, const Type& type) const {
    return MakeNode(graph::If{}, {condition, yes, no}, type, composer_.build().origin());
  }

  // Defines the function, and calls it. `next` is whether it goes on, the next index, and the rest
  // of the parameters that change.
  Expr CallOf(const Exprs& next, const Exprs& parameters, Exprs arguments, const Type& result) {
    const graph::Origin& origin = composer_.build().origin();
    const Type type{.kind = Type::Kind::kFunction,
                    .parts = Concatenated(TypesOf(parameters), {result})};
    const std::string name = absl::StrCat("loop", composer_.module().functions.size());
    const auto call = [&](Exprs operands) {
      operands.insert(operands.begin(), MakeNode(graph::Global{name}, {}, type, origin));
      return MakeNode(graph::Call{}, std::move(operands), result, origin);
    };
    Exprs again(next.begin() + 1, next.end());
    again.insert(again.end(), parameters.begin() + std::ssize(again), parameters.end());
    const Expr body =
        MakeIf(next[0], call(again), MakeTuple({next.begin() + 2, next.end()}, origin), result);
    composer_.module().functions[name] = MakeFunction(parameters, body, {}, origin);
    return call(std::move(arguments));
  }

  Composer& composer_;
  const Value count_;
  const Value starts_;
  const bool is_counted_;  // Whether the first turn depends on the count alone.
  Values state_;           // The first.
  std::vector<Role> roles_;
  const int64_t time_;
};

// Writes the turns out. It gives nothing if the data may end them, or if the state's types still
// change after `changing_turns`.
std::optional<absl::StatusOr<Values>> Unroll(const Value& count, Turn turn, LoopBody body,
                                             int64_t most_turns, int64_t changing_turns) {
  Composer& composer = count.composer();
  const int64_t turns = KnownInt(count).value_or(0);
  if (turns < 1 || turns > most_turns || KnownInt(turn.goes_on) != 1) return std::nullopt;
  std::vector<Values> outputs;
  for (int64_t index = 0; index < turns && KnownInt(turn.goes_on) != 0; ++index) {
    if (!KnownInt(turn.goes_on)) return std::nullopt;
    const Types before = TypesOf(ExprsOf(turn.state));
    turn = body(count.Like(Real(index)), turn.state);
    if (!composer.status().ok()) return composer.TakeStatus();
    if (index >= changing_turns && before != TypesOf(ExprsOf(turn.state))) return std::nullopt;
    outputs.resize(turn.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(turn.outputs[i]);
  }
  for (const Values& each : outputs) turn.state.push_back(Stack(each, 0));
  if (!composer.status().ok()) return composer.TakeStatus();
  return turn.state;
}

}  // namespace

std::optional<int64_t> KnownInt(const Value& value) {
  const auto* literal = value.expr()->As<graph::Literal>();
  if (literal == nullptr || value.count() != 1 || value.dtype().is_float()) return std::nullopt;
  return literal->value.GetInt(0);
}

absl::StatusOr<Values> Choose(const Value& condition, Values if_true, Values if_false,
                              int64_t time) {
  Composer& composer = condition.composer();
  TENON_RETURN_IF_ERROR(composer.TakeStatus());
  if (const std::optional<int64_t> known = KnownInt(condition))
    return *known != 0 ? if_true : if_false;
  for (size_t i = 0; i < if_true.size(); ++i) {
    if_true[i] = Covering(if_true[i], if_false[i], time);
    if_false[i] = Covering(if_false[i], if_true[i], time);
    TENON_RETURN_IF_ERROR(composer.TakeStatus());
  }
  const graph::Origin& origin = composer.build().origin();
  const Values yes = Flatten(if_true);
  const Values no = Flatten(if_false);
  const Expr choice =
      MakeNode(graph::If{},
               {condition.expr(), MakeTuple(ExprsOf(yes), origin), MakeTuple(ExprsOf(no), origin)},
               Type::TupleOf(Joined(JoinOf(yes), no).types), origin);
  return Unflatten(if_true, Fields(choice, composer));
}

absl::StatusOr<Values> Loop(const Value& count, const Turn& first, LoopBody body) {
  TENON_RETURN_IF_ERROR(count.composer().TakeStatus());
  if (auto unrolled = Unroll(count, first, body, kUnrolledTurns, kUnrolledChangingTurns))
    return *std::move(unrolled);
  absl::StatusOr<Values> results = VmLoop(count, first).Run(body);
  if (!absl::IsUnimplemented(results.status())) return results;
  return Unroll(count, first, body, kMaxUnrolledTurns, kMaxUnrolledTurns).value_or(results);
}

// The index is a vector, and so is no part of the kernel.
Value RowAt(const Value& rows, const Value& index) {
  return rows.Take(0, index.Reshape({1})).Squeeze(0);
}

}  // namespace tenon::onnx_import
