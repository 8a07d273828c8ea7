// A cache that grows along some axis is kept with that axis first, so that vm.append extends it:
//
//   concatenate(past, new)             ->  transpose(vm.append(past', transpose(new)))
//   write_rows(dyn.pad(past), new)     ->  transpose(write_rows(vm.append(past', 0),
//   transpose(new)))
//
// where past' is the parameter in that order. Whatever reads the cache fuses with the transpose.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/status.h"
#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/shapes.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {
namespace {

using graph::Expr;
using graph::Exprs;
using graph::Ints;
using graph::Role;
using graph::Type;
using ops::Builder;
using ops::Built;

constexpr int64_t kWhole = -1;
// A value, or a field of it, that a branch or the function gives.
using Result = std::pair<Expr, int64_t>;

int64_t AxisOf(const Expr& call, std::string_view name = "axis") {
  return *ops::NormalAxis(call->attributes().Int(name), call->rank());
}

// The order of a transpose that puts `axis` first, and that of one which puts it back.
Ints ToFront(int64_t axis, int64_t rank) {
  Ints order = ops::AllAxes(rank);
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  return order;
}

Ints FromFront(int64_t axis, int64_t rank) {
  Ints order = ops::AllAxes(rank);
  std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 1);
  return order;
}

Type WithAxisFirst(const Type& type, int64_t axis) {
  graph::Extents extents = type.extents();
  std::rotate(extents.begin(), extents.begin() + axis, extents.begin() + axis + 1);
  return Type::Of(type.tensor.dtype, extents);
}

// How a result follows from a parameter.
struct Update {
  Exprs chain;  // The calls, from the last.
  std::optional<int64_t> growing_axis;
  std::optional<graph::Extent> positions;
  bool overwrites = false;
};

bool PadsEnd(const Expr& call) {
  return call->Calls("dyn.pad") && call->operands[2]->shape()[1] == 0;
}

std::optional<Update> UpdateOf(Expr value, const Expr& parameter) {
  Update update;
  for (; value != parameter; value = Expr(value->operands[0])) {
    const bool joins = value->Calls(Role::kJoin) && value->operands.size() > 1;
    if (joins || PadsEnd(value)) {
      if (update.growing_axis) return std::nullopt;
      update.growing_axis = AxisOf(value);
      if (joins) update.positions = value->operands.back()->extents()[AxisOf(value)];
    } else if (value->Calls(Role::kWriteRows)) {
      update.overwrites = true;
      update.positions = value->operands[2]->extents()[AxisOf(value)];
    } else if (!value->Calls("dyn.match")) {
      return std::nullopt;
    }
    update.chain.push_back(value);
  }
  return update;
}

class Grower {
 public:
  Grower(const Expr& function, std::span<Carried> states) : function_(function) {
    for (Carried& state : states) Analyze(state);
  }

  Built operator()(const Expr& original, Exprs operands) {
    if (original->Is<graph::Variable>() && axes_.contains(original))
      return MakeNode(original->payload, {}, WithAxisFirst(original->type, axes_.at(original)),
                      original->origin);
    if (original->Calls(Role::kExtent) && original->operands[0]->type.is_tensor())
      return Measure(original, std::move(operands));
    const bool is_reordered = axes_.contains(original);
    for (size_t i = 0; i < operands.size(); ++i) {
      TENON_ASSIGN_OR_RETURN(operands[i], Reordered(original->operands[i], operands[i],
                                                    WantedAxis(original, i, is_reordered)));
    }
    if (is_reordered && original->Is<graph::OpCall>()) return Rebuild(original, operands);
    if (original->Is<graph::If>())
      return MakeNode(graph::If{}, std::move(operands), TypeOf(original), original->origin);
    if (original != function_) return WithOperands(original, std::move(operands));
    auto payload = *original->As<graph::Function>();
    const Expr body = operands.back();
    operands.pop_back();
    payload.result = {};
    return MakeFunction(std::move(operands), body, std::move(payload), original->origin);
  }

 private:
  // Adds what `result` may be to `leaves`, and the branches and tuples on the way to `path`.
  static void Trace(const Result& result, std::set<Result>& path, Exprs& leaves) {
    const auto& [value, field] = result;
    if (value->Is<graph::If>()) {
      if (!path.insert(result).second) return;
      for (const size_t side : {1, 2}) Trace({value->operands[side], field}, path, leaves);
    } else if (field != kWhole && value->Is<graph::Tuple>()) {
      path.insert(result);
      Trace({value->operands[field], kWhole}, path, leaves);
    } else if (field == kWhole && value->Is<graph::Projection>() &&
               IsWrittenOut(value->operands[0])) {
      path.insert(result);
      Trace({value->operands[0], value->As<graph::Projection>()->field}, path, leaves);
    } else {
      leaves.push_back(value);
    }
  }

  static bool IsWrittenOut(const Expr& tuple) {
    return tuple->Is<graph::Tuple>() ||
           (tuple->Is<graph::If>() && IsWrittenOut(tuple->operands[1]) &&
            IsWrittenOut(tuple->operands[2]));
  }

  void Analyze(Carried& state) {
    const Expr& parameter = function_->operands[state.input];
    const Expr& body = function_->body();
    if (body->type.is_tuple() && !IsWrittenOut(body)) return;
    std::set<Result> path;
    Exprs leaves;
    Trace({body, body->type.is_tuple() ? static_cast<int64_t>(state.output) : kWhole}, path,
          leaves);
    Exprs chains;
    for (const Expr& leaf : leaves) {
      const std::optional<Update> update = UpdateOf(leaf, parameter);
      if (!update) continue;
      if (!state.positions) state.positions = update->positions;
      if (update->overwrites) overwritten_.insert(parameter);
      if (!state.growing_axis) state.growing_axis = update->growing_axis;
      if (update->growing_axis && update->growing_axis == state.growing_axis)
        std::ranges::copy(update->chain, std::back_inserter(chains));
    }
    // Two states that are one tensor cannot both choose its order.
    const auto is_taken = [&](const Result& result) { return fields_.contains(result); };
    if (std::ranges::any_of(path, is_taken)) state.growing_axis.reset();
    if (!state.growing_axis) return;

    const int64_t axis = *state.growing_axis;
    chains.push_back(parameter);
    for (const Expr& node : chains) axes_[node] = axis;
    if (!body->type.is_tuple()) body_axis_ = axis;
    for (const Result& result : path) {
      fields_[result] = axis;
      if (result.second == kWhole) axes_[result.first] = axis;
    }
  }

  // The axis that comes first in what a node has become. 0 is the order of the model.
  int64_t FirstAxisOf(const Expr& original) const {
    const auto found = axes_.find(original);
    return found == axes_.end() ? 0 : found->second;
  }

  int64_t FirstAxisOf(const Result& result) const {
    const auto found = fields_.find(result);
    return found == fields_.end() ? 0 : found->second;
  }

  // The axis that must come first in an operand.
  int64_t WantedAxis(const Expr& user, size_t position, bool is_reordered) const {
    if (user == function_)
      return position + 1 < user->operands.size() ? FirstAxisOf(user->operands[position])
                                                  : body_axis_;
    if (user->Is<graph::Tuple>()) return FirstAxisOf(Result{user, position});
    if (!is_reordered) return 0;
    const bool is_cache = user->Is<graph::If>()
                              ? position > 0
                              : position == 0 || user->Calls(Role::kJoin) ||
                                    (position == 2 && user->Calls(Role::kWriteRows));
    return is_cache ? axes_.at(user) : 0;
  }

  // `value`, which `original` has become, with `axis` first.
  Built Reordered(const Expr& original, const Expr& value, int64_t axis) {
    const int64_t first = FirstAxisOf(original);
    if (first == axis || !value->type.is_tensor()) return value;
    Expr& known = transposes_[{value, axis}];
    if (known != nullptr) return known;
    const Builder build(original->origin);
    TENON_ASSIGN_OR_RETURN(known,
                           build.Transpose(build.Transpose(value, FromFront(first, value->rank())),
                                           ToFront(axis, value->rank())));
    return known;
  }

  Type TypeOf(const Expr& choice) const {
    if (axes_.contains(choice)) return WithAxisFirst(choice->type, axes_.at(choice));
    Type type = choice->type;
    for (int64_t field = 0; field < std::ssize(type.parts); ++field) {
      if (const int64_t axis = FirstAxisOf(Result{choice, field}); axis > 0)
        type.parts[field] = WithAxisFirst(type.parts[field], axis);
    }
    return type;
  }

  // An extent needs no transpose. Nor may it keep a parameter that is to be overwritten, so it
  // reads an extent of that, which the bytecode takes first of all.
  Built Measure(const Expr& call, Exprs operands) {
    const Builder build(call->origin);
    graph::Attributes attributes = call->attributes();
    Ints& axes = std::get<Ints>(attributes.at("axes"));
    for (size_t i = 0; i < operands.size(); ++i) {
      const Expr& source = call->operands[i];
      const int64_t axis = *ops::NormalAxis(axes[i], source->rank());
      axes[i] = FromFront(FirstAxisOf(source), source->rank())[axis];
      if (!overwritten_.contains(source)) continue;
      Expr& extent = extents_[{source, axes[i]}];
      if (extent == nullptr) {
        TENON_ASSIGN_OR_RETURN(extent, build("extent", {operands[i]}, {{"axes", Ints{axes[i]}}}));
      }
      operands[i] = extent;
      axes[i] = 1;
    }
    return build(call->op().name, {operands.begin(), operands.end()}, attributes);
  }

  // A call of a cache's chain, on operands that have the growing axis first.
  Built Rebuild(const Expr& call, const Exprs& operands) {
    const Builder build(call->origin);
    const int64_t axis = axes_.at(call);
    const Type type = WithAxisFirst(call->type, axis);
    const auto append = [&](const Built& more) -> Built {
      TENON_RETURN_IF_ERROR(more.status());
      return MakeNode(graph::BuiltinCall{graph::Builtin::kAppend}, {operands[0], *more}, type,
                      call->origin);
    };
    if (call->Calls(Role::kJoin)) {
      const std::vector<Built> rest(operands.begin() + 1, operands.end());
      return append(rest.size() == 1 ? rest[0] : build(call->op().name, rest, {{"axis", 0}}));
    }
    if (PadsEnd(call)) {
      Shape shape = type.tensor.shape;
      shape[0] = kOpenExtent;
      std::vector<Built> arguments = {build.Cast(operands[1], call->dtype()), operands[3]};
      for (int64_t other = 1; other < call->rank(); ++other) {
        if (shape[other] == kOpenExtent)
          arguments.push_back(build("extent", {operands[0]}, {{"axes", Ints{other}}}));
      }
      return append(build("dyn.broadcast_to", arguments, {{"shape", shape}}));
    }
    graph::Attributes attributes = call->attributes();
    for (const char* name : {"axis", "batch_axis"}) {
      if (attributes.contains(name))
        attributes[name] = FromFront(axis, call->rank())[AxisOf(call, name)];
    }
    return build(call->op().name, {operands.begin(), operands.end()}, attributes);
  }

  const Expr& function_;
  std::map<Expr, int64_t> axes_;      // Of the tensors whose growing axis comes first.
  std::map<Result, int64_t> fields_;  // Likewise, on the way from those to the function's result.
  int64_t body_axis_ = 0;
  std::set<Expr> overwritten_;
  std::map<std::pair<Expr, int64_t>, Expr> transposes_;
  std::map<std::pair<Expr, int64_t>, Expr> extents_;
};

}  // namespace

absl::StatusOr<Expr> GrowInPlace(const Expr& function, std::span<Carried> states) {
  Grower grower(function, states);
  return graph::Rewrite(function, [&](const Expr& original, Exprs operands) {
    return grower(original, std::move(operands));
  });
}

}  // namespace tenon::passes
