// A reduction's first loop parts the nest in two: one that initialises the elements within it, and
// one that accumulates into them.

#include "compiler/tensor/formula_loops.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "base/status.h"
#include "compiler/loop/walk.h"
#include "compiler/tensor/loop_nest.h"

namespace tenon::te {
namespace {

using loop::Access;
using loop::Buffer;
using loop::LoopKind;
using loop::Stmt;
using Built = absl::StatusOr<Stmt>;
using Accesses = std::vector<Access>;

// What the innermost statement of a nest does.
enum class Step : uint8_t { kWhole, kInitialize, kAccumulate };

// The lanes of a vectorized reduction: a partial result each, for each tensor.
struct Partials {
  Accesses At(const Expr& lane) const {
    Accesses elements;
    for (const Buffer& buffer : buffers) elements.push_back({buffer, {lane}});
    return elements;
  }

  std::vector<Buffer> buffers;
  Axis axis;
};

Exprs Loaded(const Accesses& elements) {
  Exprs values;
  for (const auto& [buffer, indices] : elements) values.push_back(Load(buffer, indices));
  return values;
}

Stmt StoreEach(const Accesses& elements, const Exprs& values) {
  loop::Stmts stores;
  for (size_t i = 0; i < values.size(); ++i) {
    stores.push_back(Store(elements[i].buffer, elements[i].indices, values[i]));
  }
  return Seq(stores);
}

// Combines `terms` into the elements. Each result depends on all their old values, so no store
// comes before the last of them is computed.
Stmt Accumulate(const Combiner& combiner, const Accesses& elements, Exprs terms) {
  if (terms.size() == 1) return StoreEach(elements, combiner(Loaded(elements), terms));
  std::vector<Definition> lets;
  const auto named = [&](Exprs values, const char* name) {
    for (Expr& value : values)
      value = lets.emplace_back(loop::Variable(name, value->dtype), value).variable;
    return values;
  };
  terms = named(std::move(terms), "term");
  const Exprs results = named(combiner(Loaded(elements), terms), "combined");
  return Define(lets, StoreEach(elements, results));
}

// Combines all of the partial results into the first, halving the width each time.
Stmt CombineLanes(const Partials& partials, const Combiner& combiner) {
  loop::Stmts steps;
  for (int64_t width = IntValue(partials.buffers[0]->shape[0]); width > 1;) {
    const int64_t half = width / 2;
    width -= half;
    steps.push_back(loop::For("lane", half, LoopKind::kVectorized, [&](const Expr& lane) {
      return Accumulate(combiner, partials.At(lane), Loaded(partials.At(lane + width)));
    }));
  }
  return Seq(steps);
}

// Fetches each cache line that a later iteration of `body` reads. Null if it reads none.
Built FetchAhead(const Stage& stage, const Stage::Lookahead& ahead, const Expr& variable,
                 const Stmt& body) {
  constexpr int64_t kLineBytes = 64;
  constexpr int64_t kMostLines = 4096;
  const Tensor& tensor = ahead.tensor;
  const Footprint footprint(body, {tensor});
  if (footprint.empty() || tensor.rank() == 0) return Stmt();
  if (stage.axes()[ahead.axis.id].kind == LoopKind::kVectorized)
    return stage.Refusal(ahead.origin, "a vector has no later iteration to prefetch for");
  Region region = Region::Whole(tensor);
  for (int64_t axis = 0; axis < tensor.rank(); ++axis) footprint.Narrow(region, axis);
  const int64_t line = kLineBytes / tensor->dtype.bytes();
  region.extents.back() = CeilDiv(region.extents.back(), line);
  const Expr lines = Product(region.extents);
  if (AsInt(lines).value_or(INT64_MAX) > kMostLines) {
    return stage.Refusal(ahead.origin, absl::StrCat("an iteration may read more than ", kMostLines,
                                                    " cache lines of ", tensor->name,
                                                    "; prefetch at a loop further in"));
  }
  return loop::For("line", lines, LoopKind::kSerial, [&](const Expr& number) {
    Exprs index = Unflatten(number, region.extents);
    index.back() = index.back() * line;
    for (size_t axis = 0; axis < index.size(); ++axis)
      index[axis] =
          Substitute(region.start[axis], {variable}, {variable + ahead.distance}) + index[axis];
    return Prefetch(tensor.buffer(), index);
  });
}

class NestBuilder {
 public:
  explicit NestBuilder(const Realization& part)
      : part_(part), stage_(part.stage), reduction_(part.formula.reduction) {}

  // The stage's loops from number `level` inward.
  Built Loops(const LoopNest& nest, size_t level, Step step, const Partials* partials) {
    const std::vector<Axis>& loops = stage_.loops();
    if (level == loops.size()) {
      // Factoring a reduction's only loop leaves it with none.
      if (reduction_ && step == Step::kWhole) return Reduce(nest, level);
      return Innermost(nest, step, partials);
    }
    const Axis axis = loops[level];
    // Tensor cores take three loops whole, so the sums are cleared before the first of those.
    const bool is_tensorized =
        level + 3 == loops.size() && stage_.annotations().contains(loop::kTensorCores);
    if ((Reduces(axis) || (is_tensorized && reduction_)) && step == Step::kWhole)
      return Reduce(nest, level);
    if (Reduces(axis) && step == Step::kInitialize) return Loops(nest, level + 1, step, partials);
    const Expr variable = loop::Variable(stage_.axes()[axis.id].name);
    const Expr extent = nest.Extent(axis);
    const std::string& thread = stage_.axes()[axis.id].thread;
    const bool is_thread = !thread.empty() && !thread.starts_with("blockIdx");
    if (is_thread) part_.threads.push_back({variable, extent});
    const Built body = Inside(nest.Enter(axis, variable), level, step, partials);
    if (is_thread) part_.threads.pop_back();
    TENON_RETURN_IF_ERROR(body.status());
    return LoopOver(stage_, axis, variable, extent, *body);
  }

  // An error for the first prefetch that found nothing to fetch.
  absl::Status CheckLookaheads() const {
    for (const Stage::Lookahead& ahead : stage_.lookaheads()) {
      if (fetched_.contains(&ahead)) continue;
      const std::string& name = stage_.axes()[ahead.axis.id].name;
      return stage_.Refusal(
          ahead.origin, std::ranges::count(stage_.loops(), ahead.axis) == 0
                            ? "split or fuse " + name + " before a prefetch names it"
                            : absl::StrCat("nothing within ", name, " reads ", ahead.tensor->name,
                                           " from memory, so there is nothing to prefetch"));
    }
    return absl::OkStatus();
  }

 private:
  // Where the current iteration is, along those of the formula's own axes that are entered.
  struct Place {
    Exprs axes;
    Exprs indices;
    Expr guard;  // Whether it is within the tensor, and within the extents of the splits.
  };

  bool Reduces(Axis axis) const { return stage_.axes()[axis.id].reduces; }

  bool MayFork(const LoopNest::Fork& fork, size_t level) const {
    const auto parts_threads = [&](const ThreadLoop& thread) {
      return Uses(fork.is_full, thread.variable);
    };
    return part_.forks_left > 0 &&
           (level >= part_.shared_depth || std::ranges::none_of(part_.threads, parts_threads));
  }

  Built Inside(const LoopNest& nest, size_t level, Step step, const Partials* partials) {
    if (const auto fork = nest.NextFork(); fork && MayFork(*fork, level)) {
      --part_.forks_left;
      TENON_ASSIGN_OR_RETURN(const Stmt full, Inside(fork->full, level, step, partials));
      TENON_ASSIGN_OR_RETURN(const Stmt last, Inside(fork->last, level, step, partials));
      return If(fork->is_full, full, last);
    }
    TENON_ASSIGN_OR_RETURN(const Stmt body, Loops(nest, level + 1, step, partials));
    const Axis axis = stage_.loops()[level];
    TENON_ASSIGN_OR_RETURN(Stmt whole, part_.attach(axis, body));
    for (const Stage::Lookahead& ahead : stage_.lookaheads()) {
      if (ahead.axis != axis) continue;
      TENON_ASSIGN_OR_RETURN(const Stmt fetch,
                             FetchAhead(stage_, ahead, nest.Values()[axis.id], whole));
      if (fetch != nullptr) fetched_.insert(&ahead);
      whole = loop::Seq({fetch, whole});
    }
    return whole;
  }

  Place PlaceOf(const LoopNest& nest) const {
    const Exprs values = nest.Values();
    const Exprs& shape = stage_.operation()->outputs[0].shape;
    Place place{.guard = nest.Guard()};
    for (size_t i = 0; i < shape.size(); ++i) {
      if (!values[i]) continue;
      const Expr& extent = part_.region.extents[i];
      const Expr index = part_.region.start[i] + (AsInt(extent) == 1 ? 0 : values[i]);
      place.axes.push_back(part_.formula.axes[i]);
      place.indices.push_back(index);
      if (!extent.Is(shape[i])) place.guard = And(place.guard, InRange(index, shape[i]));
    }
    return place;
  }

  // The loops from `level` inward, among which are all of the reduction's.
  Built Reduce(const LoopNest& outside, size_t level) {
    const Place place = PlaceOf(outside);
    Exprs extents = reduction_->extents;
    bool loads = false;
    for (Expr& extent : extents) {
      extent = Substitute(extent, place.axes, place.indices);
      loads = loads || Loads(extent);
      if (UsesAny(extent, part_.formula.axes)) {
        return stage_.Refusal(stage_.tensor()->origin,
                              "the extent of its reduction depends on one of its own axes, so that "
                              "axis's loops must be outside the reduction's");
      }
    }
    const LoopNest nest = outside.WithReducedExtents(extents);
    const auto inner = std::views::drop(stage_.loops(), static_cast<int64_t>(level));
    const auto vectorized = std::ranges::find_if(inner, [&](Axis axis) {
      return Reduces(axis) && stage_.axes()[axis.id].kind == LoopKind::kVectorized;
    });
    TENON_ASSIGN_OR_RETURN(const Stmt loops, vectorized == inner.end()
                                                 ? ReduceInPlace(nest, level)
                                                 : ReduceInLanes(nest, level, *vectorized));
    return loads ? If(place.guard, loops) : loops;
  }

  Built ReduceInPlace(const LoopNest& nest, size_t level) {
    TENON_ASSIGN_OR_RETURN(const Stmt first, Loops(nest, level, Step::kInitialize, nullptr));
    TENON_ASSIGN_OR_RETURN(const Stmt rest, Loops(nest, level, Step::kAccumulate, nullptr));
    return loop::Seq({first, rest});
  }

  Built ReduceInLanes(const LoopNest& nest, size_t level, Axis axis) {
    const auto inner = std::views::drop(stage_.loops(), static_cast<int64_t>(level));
    const Expr lanes = Max(nest.Extent(axis), 1);
    if (axis != inner.back() || AsInt(lanes).value_or(INT64_MAX) > loop::kMaxLanes ||
        !std::ranges::all_of(inner, [&](Axis each) { return Reduces(each); })) {
      return stage_.Refusal(stage_.axes()[axis.id].origin,
                            "a reduction's loop can be vectorized only if it is innermost, has a "
                            "small constant extent, and all the tensor's own loops are outside the "
                            "reduction's");
    }
    const Combiner& combiner = reduction_->combiner;
    Partials partials{.axis = axis};
    for (const Target& target : part_.targets) {
      partials.buffers.push_back(loop::MakeBuffer("partials", target.buffer->dtype, {lanes},
                                                  "local", target.buffer->origin));
    }
    const Stmt clear = loop::For("lane", lanes, LoopKind::kVectorized, [&](const Expr& lane) {
      return StoreEach(partials.At(lane), combiner.identities);
    });
    TENON_ASSIGN_OR_RETURN(const Stmt terms, Loops(nest, level, Step::kAccumulate, &partials));
    Stmt whole = loop::Seq({clear, terms, CombineLanes(partials, combiner),
                            Innermost(nest, Step::kInitialize, &partials)});
    for (const Buffer& buffer : partials.buffers) whole = Allocate(buffer, whole);
    return whole;
  }

  // With `partials`, the step that would initialise an element stores their combination instead.
  Stmt Innermost(const LoopNest& nest, Step step, const Partials* partials) const {
    auto [axes, indices, guard] = PlaceOf(nest);
    Accesses elements;
    for (const auto& [buffer, start] : part_.targets) {
      Access& element = elements.emplace_back(buffer, indices);
      for (size_t i = 0; i < start.size(); ++i) element.indices[i] = indices[i] - start[i];
    }
    if (step == Step::kInitialize) {
      return If(guard, StoreEach(elements, partials != nullptr ? Loaded(partials->At(0))
                                                               : reduction_->combiner.identities));
    }

    const Exprs values = nest.Values();
    for (const Expr& axis : reduction_ ? reduction_->axes : Exprs()) {
      indices.push_back(values[axes.size()]);
      axes.push_back(axis);
    }
    Exprs terms = part_.formula.bodies;
    for (Expr& term : terms) term = Substitute(term, axes, indices);
    if (step == Step::kWhole) return If(guard, StoreEach(elements, terms));

    if (partials != nullptr) elements = partials->At(values[partials->axis.id]);
    const Stmt update = Accumulate(reduction_->combiner, elements, terms);
    const Expr condition = Substitute(reduction_->condition, axes, indices);
    // What the condition loads may lie outside its tensor unless the guard holds.
    return Loads(condition) ? If(guard, If(condition, update)) : If(And(guard, condition), update);
  }

  const Realization& part_;
  const Stage& stage_;
  const std::optional<Reduction>& reduction_;
  std::set<const Stage::Lookahead*> fetched_;
};

}  // namespace

absl::StatusOr<Stmt> FormulaLoops(const Realization& part) {
  NestBuilder builder(part);
  TENON_ASSIGN_OR_RETURN(Stmt loops, builder.Loops(LoopNest(part.stage, part.region.extents), 0,
                                                   Step::kWhole, nullptr));
  TENON_RETURN_IF_ERROR(builder.CheckLookaheads());
  return loops;
}

absl::StatusOr<Stmt> LoopOver(const Stage& stage, Axis axis, const Expr& variable,
                              const Expr& extent, const Stmt& body) {
  const Stage::AxisInfo& info = stage.axes()[axis.id];
  if ((info.kind == LoopKind::kVectorized || info.kind == LoopKind::kUnrolled) && !AsInt(extent)) {
    return stage.Refusal(info.origin, absl::StrCat("a vectorized or unrolled loop needs a constant "
                                                   "extent; split ",
                                                   info.name, " by a factor"));
  }
  if (info.kind == LoopKind::kVectorized && extent->integer > loop::kMaxLanes) {
    return stage.Refusal(info.origin, absl::StrCat("a vector has at most ", loop::kMaxLanes,
                                                   " lanes; split ", info.name, " by a factor"));
  }
  return For(variable, extent, info.kind, body, info.thread);
}

}  // namespace tenon::te
