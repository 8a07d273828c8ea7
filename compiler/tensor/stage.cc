#include "compiler/tensor/stage.h"

#include <algorithm>

#include "base/status.h"
#include "compiler/loop/walk.h"

namespace tenon::te {
namespace {

using loop::LoopKind;

// Far more than any tensor's extent needs, and far from overflow.
constexpr int64_t kMaxSplitCount = int64_t{1} << 40;
// Lowering recurses on them.
constexpr size_t kMaxLoops = 64;
constexpr int64_t kMaxAlignment = 4096;

}  // namespace

Stage::Stage(Operation operation, Formula formula)
    : operation_(std::move(operation)),
      formula_(std::move(formula)),
      placement_origin_(tensor()->origin) {
  for (const Expr& axis : formula_.axes) loops_.push_back(AddAxis(axis->name, false));
  if (const auto& reduction = formula_.reduction) {
    for (const Expr& axis : reduction->axes) loops_.push_back(AddAxis(axis->name, true));
  }
}

Stage::SplitAxes Stage::Divide(Axis axis, int64_t count, bool counts_parts) {
  if (!RequirePlainLoop(axis) ||
      !Require(count > 0 && count <= kMaxSplitCount, "a split's count must be from 1 to 2^40") ||
      !Require(loops_.size() < kMaxLoops, "it would have more than 64 loops")) {
    return {axis, axis};
  }
  const AxisInfo parent = axes_[axis.id];
  const Axis outer = AddAxis(parent.name + ".outer", parent.reduces);
  const Axis inner = AddAxis(parent.name + ".inner", parent.reduces);
  relations_.emplace_back(SplitRelation{axis, outer, inner, count, counts_parts});
  const auto place = std::ranges::find(loops_, axis);
  *place = inner;
  loops_.insert(place, outer);
  return {outer, inner};
}

Axis Stage::Fuse(const std::vector<Axis>& axes) {
  if (!std::ranges::all_of(axes, [&](Axis axis) { return RequirePlainLoop(axis); }) ||
      !Require(!axes.empty() && !std::ranges::search(loops_, axes).empty(),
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

void Stage::Bind(Axis axis, const std::string& thread) {
  const auto is_taken = [&](const AxisInfo& info) { return info.thread == thread; };
  if (Require(loop::IsThreadAxis(thread),
              absl::StrCat("there is no thread axis \"", thread,
                           "\"; there are blockIdx, threadIdx and vthread, with .x, .y or .z")) &&
      Require(
          thread == "vthread" || std::ranges::none_of(axes_, is_taken),
          "two loops cannot both be " + thread + ", or most of their iterations would never run") &&
      Mark(axis, LoopKind::kBound)) {
    axes_[axis.id].thread = thread;
  }
}

void Stage::Prefetch(const Tensor& tensor, Axis axis, int64_t distance) {
  if (RequireLoop(axis) &&
      Require(distance >= 1 && distance <= kMaxSplitCount,
              "a prefetch's offset must be from 1 to 2^40") &&
      Require(lookaheads_.size() < kMaxLoops, "it would have more than 64 prefetches")) {
    lookaheads_.push_back({tensor, axis, distance, origin_});
  }
}

void Stage::Tensorize(Axis axis, const std::string& intrinsic) {
  if (RequireLoop(axis) &&
      Require(intrinsic == "mma" || intrinsic == "mma_tf32" || intrinsic == loop::kBestMicroKernel,
              absl::StrCat("there is no intrinsic \"", intrinsic,
                           "\"; there are mma, mma_tf32 and micro_kernel")) &&
      Require(formula_.reduction && loops_.size() >= 3 && loops_.end()[-3] == axis,
              "tensorize takes the first of the three innermost loops of a matrix product")) {
    annotations_[loop::kTensorCores] = loop::String(intrinsic);
  }
}

void Stage::DoubleBuffer(int64_t stages) {
  if (Require(stages >= 2 && stages <= loop::kMaxPipelineStages,
              "a pipeline has from 2 to 8 stages")) {
    annotations_[loop::kPipelineStages] = stages;
  }
}

void Stage::StorageAlign(Axis axis, int64_t factor, int64_t offset) {
  if (Require(axis.id >= 0 && axis.id + 1 < std::ssize(formula_.axes),
              "storage_align takes one of the tensor's own axes, other than the last") &&
      Require(offset >= 0 && offset < factor && factor <= kMaxAlignment,
              "storage_align takes a factor up to 4096, and an offset below that")) {
    alignments_.push_back({axis, factor, offset, origin_});
  }
}

void Stage::ComputeInline() {
  if (!Require(!formula_.reduction, "a reduction cannot be inlined") ||
      !Require(!operation_->scan, "a scan cannot be inlined")) {
    return;
  }
  ComputeRoot();
  inlined_ = true;
}

void Stage::ComputeAt(const Stage& consumer, Axis axis) {
  ComputeRoot();
  attachment_ = {consumer.operation(), axis};
}

void Stage::ComputeRoot() {
  inlined_ = false;
  attachment_.reset();
  if (!origin_.empty()) placement_origin_ = origin_;
}

void Stage::ReplaceReads(const Tensor& tensor, const Tensor& replacement) {
  for (Expr* expr : formula_.exprs()) {
    *expr = Rewrite(*expr, [&](const Expr& node) {
      return node->buffer == tensor.buffer() ? replacement(node->operands) : node;
    });
  }
}

absl::Status Stage::Refusal(std::string_view origin, std::string_view reason) const {
  return loop::Blame(origin, InputError(tensor()->name, ": ", reason));
}

Axis Stage::AddAxis(std::string name, bool reduces) {
  axes_.push_back({std::move(name), reduces});
  return axis(std::ssize(axes_) - 1);
}

bool Stage::Mark(Axis axis, LoopKind kind) {
  if (!RequireLoop(axis)) return false;
  AxisInfo& info = axes_[axis.id];
  const bool uses_threads = kind == LoopKind::kParallel || kind == LoopKind::kBound;
  if (!Require(!operation_->scan || kind == LoopKind::kUnrolled,
               "the steps of a scan cannot run at once, since each reads those before it") ||
      !Require(!uses_threads || !info.reduces,
               "a reduction's loop cannot be parallel or bound, since its iterations write one "
               "element; use rfactor to give each a result of its own")) {
    return false;
  }
  info.kind = kind;
  info.thread.clear();
  info.origin = origin_;
  return true;
}

bool Stage::RequireLoop(Axis axis) {
  if (std::ranges::count(loops_, axis) > 0) return true;
  return Require(axis.id >= 0 && axis.id < std::ssize(axes_),
                 absl::StrCat("it has no axis ", axis.id)) &&
         Require(false, axes_[axis.id].name + " was split or fused, and is no longer a loop");
}

bool Stage::RequirePlainLoop(Axis axis) {
  return RequireLoop(axis) &&
         Require(!operation_->scan, "the loop of a scan stays whole; schedule its updates") &&
         Require(axes_[axis.id].kind == LoopKind::kSerial,
                 "split or fuse a loop before it is unrolled, vectorized, parallel or bound");
}

bool Stage::Require(bool condition, std::string_view reason) {
  if (!condition) status_.Update(Refusal(origin_, reason));
  return condition;
}

}  // namespace tenon::te
