#include <algorithm>
#include <utility>

#include "compiler/backends/gpu/loops/passes.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

void Add(const Effects& more, Effects& effects) {
  effects.reads.insert(more.reads.begin(), more.reads.end());
  effects.writes.insert(more.writes.begin(), more.writes.end());
}

// Whether every store in `statement` is to `buffer`, from `start` on and before `start + size`.
bool StoresWithin(const Stmt& statement, const Buffer& buffer, const Expr& start, int64_t size,
                  const Simplifier& facts) {
  if (statement->kind == StmtKind::kStore) {
    const Expr& index = statement->operands[0];
    const bool is_dense = index->kind == ExprKind::kRamp && AsInt(index->operands[1]) == 1;
    const auto range = facts.RangeOf((is_dense ? index->operands[0] : index) - start);
    return statement->buffer == buffer && range && range->min >= 0 &&
           range->max + index->dtype.lanes <= size;
  }
  return std::ranges::all_of(statement->children, [&](const Stmt& child) {
    const bool is_first = &child == statement->children.data();
    return StoresWithin(child, buffer, start, size, is_first ? facts.Within(statement) : facts);
  });
}

// Whether each iteration only fills its own stretch of one buffer, as the rounds of a copy do.
bool FillsInStretches(const Stmt& loop) {
  const Effects effects = Effects::Of(loop);
  if (effects.writes.size() != 1 || effects.reads.contains(*effects.writes.begin())) return false;
  int64_t size = 0;
  ForEachStmt(loop, [&](const Stmt& each) {
    if (each->kind != StmtKind::kStore) return;
    const Expr& index = each->operands[0];
    const Expr& first = index->kind == ExprKind::kRamp ? index->operands[0] : index;
    for (const auto& [term, factor] : LinearForm::Of(first).terms) {
      if (term.Is(loop->variable)) size = factor;
    }
  });
  return StoresWithin(loop->children[0], *effects.writes.begin(), loop->variable * size, size, {});
}

class BarrierPlacer {
 public:
  BarrierPlacer(const GpuSizes& sizes, const std::set<Buffer>& exempt)
      : sizes_(sizes), exempt_(exempt) {}

  Stmt Place(const Stmt& statement) {
    if (IsBarrier(statement)) pending_ = {};
    if (Binds(statement, kThreadAxes)) {
      const Effects own = Effects::Of(statement);
      const Stmt barrier = BarrierBefore(own);
      Add(own, pending_);
      return Seq({barrier, statement});
    }
    if (statement->kind != StmtKind::kFor && statement->kind != StmtKind::kIf) {
      return RewriteChildren(statement, [this](const Stmt& child) { return Place(child); });
    }
    // Either side of a branch may be skipped, and so may a loop's body.
    const Effects before = pending_;
    Effects after = before;
    Stmt result = RewriteChildren(statement, [&](const Stmt& child) {
      pending_ = before;
      Stmt body = Place(child);
      if (ComesRound(statement) && !FillsInStretches(statement))
        body = Seq({body, BarrierBefore(ThreadEffects(child))});
      Add(pending_, after);
      return body;
    });
    pending_ = std::move(after);
    return result;
  }

 private:
  // Whether one block may run its body several times.
  bool ComesRound(const Stmt& statement) const {
    const std::optional<int> axis = GpuAxisOf(statement);
    return statement->kind == StmtKind::kFor &&
           AsInt(statement->operands[0]).value_or(INT64_MAX) > (axis ? sizes_[*axis] : 1);
  }

  // Those of its nests, on the block's own buffers too.
  static Effects ThreadEffects(const Stmt& statement) {
    if (Binds(statement, kThreadAxes)) return Effects::Of(statement);
    Effects all;
    for (const Stmt& child : statement->children) Add(ThreadEffects(child), all);
    return all;
  }

  // Null if none is needed.
  Stmt BarrierBefore(const Effects& next) {
    const auto meet = [this](const std::set<Buffer>& some, const std::set<Buffer>& others) {
      return std::ranges::any_of(some, [&](const Buffer& each) {
        return others.contains(each) && !exempt_.contains(each);
      });
    };
    if (!meet(next.reads, pending_.writes) && !meet(next.writes, pending_.reads) &&
        !meet(next.writes, pending_.writes))
      return nullptr;
    pending_ = {};
    return Perform(kBarrier);
  }

  const GpuSizes& sizes_;
  const std::set<Buffer>& exempt_;
  Effects pending_;  // Since the last barrier.
};

}  // namespace

Stmt InsertBarriers(const Launch& launch, const std::set<Buffer>& exempt) {
  return BarrierPlacer(launch.sizes, exempt).Place(launch.body);
}

}  // namespace tenon::loop
