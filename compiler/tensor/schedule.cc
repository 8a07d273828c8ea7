#include "compiler/tensor/schedule.h"

#include <algorithm>
#include <utility>

#include "absl/log/check.h"
#include "base/status.h"

namespace tenon::te {

Stage::Stage(Tensor tensor) : tensor_(std::move(tensor)) {
  for (const Expr& axis : tensor_->axes) loops_.push_back(AddAxis(axis->name, false));
  if (const auto& reduction = tensor_->reduction) {
    for (const Expr& axis : reduction->axes) loops_.push_back(AddAxis(axis->name, true));
  }
}

Stage::SplitAxes Stage::Split(Axis axis, int64_t factor) {
  if (!RequireLoop(axis) || !Require(factor > 0, "a split factor must be positive")) {
    return {axis, axis};
  }
  const AxisInfo parent = axes_[axis.id];
  const Axis outer = AddAxis(parent.name + ".outer", parent.reduces);
  const Axis inner = AddAxis(parent.name + ".inner", parent.reduces);
  relations_.emplace_back(SplitRelation{axis, outer, inner, factor});
  const auto place = std::ranges::find(loops_, axis);
  *place = inner;
  loops_.insert(place, outer);
  return {outer, inner};
}

Axis Stage::Fuse(const std::vector<Axis>& axes) {
  if (!Require(!axes.empty() && !std::ranges::search(loops_, axes).empty(),
               "loops must be directly nested to be fused")) {
    return {0};
  }
  Axis outer = axes[0];
  const bool reduces = axes_[outer.id].reduces;
  if (!Require(
          std::ranges::all_of(axes, [&](Axis axis) { return axes_[axis.id].reduces == reduces; }),
          "a reduction's loop cannot be fused with another kind")) {
    return outer;
  }
  for (size_t i = 1; i < axes.size(); ++i) {
    const Axis fused = AddAxis(axes_[outer.id].name + "." + axes_[axes[i].id].name, reduces);
    relations_.emplace_back(FuseRelation{outer, axes[i], fused});
    *loops_.erase(std::ranges::find(loops_, outer)) = fused;
    outer = fused;
  }
  return outer;
}

void Stage::Reorder(const std::vector<Axis>& order) {
  for (const Axis axis : order) {
    if (!RequireLoop(axis)) return;
    if (!Require(std::ranges::count(order, axis) == 1, "an order names a loop twice")) return;
  }
  auto next = order.begin();
  for (Axis& place : loops_) {
    if (std::ranges::count(order, place) > 0) place = *next++;
  }
}

void Stage::Parallel(Axis axis) {
  if (RequireLoop(axis) &&
      Require(!axes_[axis.id].reduces,
              "a reduction's loop cannot be parallel, since its iterations write one element")) {
    Mark(axis, loop::LoopKind::kParallel);
  }
}

void Stage::ComputeInline() {
  inlined_ = Require(!tensor_->reduction, "a reduction cannot be inlined");
}

void Stage::ComputeAt(const Stage& consumer, Axis axis) {
  inlined_ = false;
  attachment_ = {consumer.tensor(), axis};
}

Axis Stage::AddAxis(std::string name, bool reduces) {
  axes_.push_back({std::move(name), reduces});
  return axis(std::ssize(axes_) - 1);
}

void Stage::Mark(Axis axis, loop::LoopKind kind) {
  if (RequireLoop(axis)) axes_[axis.id].kind = kind;
}

bool Stage::RequireLoop(Axis axis) {
  return Require(std::ranges::count(loops_, axis) > 0,
                 "an axis that was split or fused is no longer a loop");
}

bool Stage::Require(bool condition, std::string_view reason) {
  if (!condition) status_.Update(InputError(tensor_->name, ": ", reason));
  return condition;
}

Schedule::Schedule(const Tensors& outputs) {
  for (const Tensor& tensor : PostOrder(outputs)) {
    if (!tensor.is_placeholder()) stages_.emplace_back(tensor);
  }
}

Stage& Schedule::operator[](const Tensor& tensor) {
  const auto stage = std::ranges::find(stages_, tensor, &Stage::tensor);
  CHECK(stage != stages_.end()) << tensor->name << " has no stage";
  return *stage;
}

}  // namespace tenon::te
