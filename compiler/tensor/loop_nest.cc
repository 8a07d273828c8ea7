#include "compiler/tensor/loop_nest.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace tenon::te {
namespace {

using Split = Stage::SplitRelation;
using Fuse = Stage::FuseRelation;

// The length of a split's full chunks.
Expr FactorOf(const Split& split, const Expr& whole) {
  return split.counts_parts ? Max(CeilDiv(whole, split.count), 1) : split.count;
}

// Whether every chunk of the split is as long as its inner axis.
bool IsEven(const Split& split, const Expr& whole) {
  if (!AsInt(whole)) return split.count == 1 && !split.counts_parts;
  const int64_t factor = IntValue(FactorOf(split, whole));
  return whole->integer <= factor || whole->integer % factor == 0;
}

}  // namespace

LoopNest::LoopNest(const Stage& stage, Exprs extents)
    : stage_(&stage), root_extents_(std::move(extents)), entered_(stage.axes().size()) {
  if (const auto& reduction = stage.formula().reduction) {
    root_extents_.insert(root_extents_.end(), reduction->extents.begin(), reduction->extents.end());
  }
}

Expr LoopNest::Extent(Axis axis) const {
  const Exprs extents = Extents();
  if (stage_->axes()[axis.id].kind != loop::LoopKind::kSerial) return extents[axis.id];
  // The last chunk of an open extent may be nearly empty, and its guard would be all that runs.
  for (const Stage::Relation& relation : stage_->relations()) {
    const auto* split = std::get_if<Split>(&relation);
    if (split == nullptr || split->inner != axis || AsInt(extents[split->parent.id])) continue;
    if (const Expr outer = Values()[split->outer.id]) {
      const Expr& factor = extents[axis.id];
      return Min(extents[split->parent.id] - outer * factor, factor);
    }
  }
  return extents[axis.id];
}

LoopNest LoopNest::Enter(Axis axis, const Expr& value) const {
  LoopNest inside = *this;
  inside.entered_[axis.id] = value;
  return inside;
}

LoopNest LoopNest::WithReducedExtents(const Exprs& extents) const {
  LoopNest nest = *this;
  std::ranges::copy(extents, nest.root_extents_.begin() + stage_->reduce_axis(0).id);
  return nest;
}

Exprs LoopNest::Extents() const {
  Exprs extents = root_extents_;
  extents.resize(entered_.size());
  for (const Stage::Relation& relation : stage_->relations()) {
    if (const auto* fuse = std::get_if<Fuse>(&relation)) {
      extents[fuse->fused.id] = extents[fuse->outer.id] * extents[fuse->inner.id];
      continue;
    }
    const auto& split = std::get<Split>(relation);
    const Expr& whole = extents[split.parent.id];
    const Expr factor = FactorOf(split, whole);
    extents[split.outer.id] = AsInt(factor) ? CeilDiv(whole, factor) : split.count;
    if (const auto chunk = chunks_.find(split.inner.id); chunk != chunks_.end()) {
      extents[split.inner.id] = chunk->second;
    } else {
      extents[split.inner.id] = AsInt(whole) ? Min(whole, factor) : factor;
    }
  }
  return extents;
}

Exprs LoopNest::Values() const {
  const Exprs extents = Extents();
  Exprs values = entered_;
  for (const Stage::Relation& relation : std::views::reverse(stage_->relations())) {
    if (const auto* split = std::get_if<Split>(&relation)) {
      const Expr outer = values[split->outer.id];
      const Expr inner = values[split->inner.id];
      if (!outer || !inner) continue;
      values[split->parent.id] = outer * FactorOf(*split, extents[split->parent.id]) + inner;
    } else if (const auto& fuse = std::get<Fuse>(relation); values[fuse.fused.id]) {
      values[fuse.outer.id] = FloorDiv(values[fuse.fused.id], extents[fuse.inner.id]);
      values[fuse.inner.id] = FloorMod(values[fuse.fused.id], extents[fuse.inner.id]);
    }
  }
  return values;
}

bool LoopNest::Started(Axis axis) const {
  for (const Stage::Relation& relation : stage_->relations()) {
    if (const auto* split = std::get_if<Split>(&relation)) {
      if (split->parent == axis) return Started(split->outer) || Started(split->inner);
    } else if (const auto& fuse = std::get<Fuse>(relation);
               fuse.outer == axis || fuse.inner == axis) {
      return Started(fuse.fused);
    }
  }
  return static_cast<bool>(entered_[axis.id]);
}

std::optional<LoopNest::Fork> LoopNest::NextFork() const {
  const Exprs extents = Extents();
  const Exprs values = Values();
  for (const Stage::Relation& relation : stage_->relations()) {
    const auto* split = std::get_if<Split>(&relation);
    if (split == nullptr || chunks_.contains(split->inner.id)) continue;
    const Expr& whole = extents[split->parent.id];
    const Expr& outer = values[split->outer.id];
    if (!AsInt(whole) || IsEven(*split, whole) || !outer || Started(split->inner)) {
      continue;
    }
    const int64_t factor = IntValue(FactorOf(*split, whole));
    Fork fork{.is_full = Lt(outer, whole->integer / factor), .full = *this, .last = *this};
    fork.full.chunks_[split->inner.id] = factor;
    fork.last.chunks_[split->inner.id] = whole->integer % factor;
    return fork;
  }
  return std::nullopt;
}

Expr LoopNest::Guard() const {
  const Exprs extents = Extents();
  const Exprs values = Values();
  Expr guard = loop::Bool(true);
  for (const Stage::Relation& relation : stage_->relations()) {
    const auto* split = std::get_if<Split>(&relation);
    if (split == nullptr || chunks_.contains(split->inner.id)) continue;
    const Expr& value = values[split->parent.id];
    const Expr& whole = extents[split->parent.id];
    if (value && !IsEven(*split, whole)) guard = And(guard, Lt(value, whole));
  }
  return guard;
}

}  // namespace tenon::te
