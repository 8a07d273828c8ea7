// With three stages:
//
//   for k:                        tile[3];  fill(0);  fill(1)
//     tile;  fill(k)      ->      for k:
//     use(k)                        await fill(k);  barrier
//                                   fill(k + 2);  use(k)
//
// One barrier does for both: fill(k) is then whole, and use(k - 1), whose copy fill(k + 2) takes,
// is over.

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/backends/gpu/loops/passes.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

// The body of a loop, taken apart.
class Iteration {
 public:
  explicit Iteration(const Stmt& body) : written_(Effects::Of(body).writes) {
    written_.merge(AllocatedIn(body));
    use_ = TakeFills(body);
  }

  bool CanOverlap() const { return !fills_.empty() && is_sound_; }

  Stmt Overlapped(const Stmt& loop, std::set<Buffer>& synchronized) const {
    std::map<Buffer, Buffer> rings;
    for (const Buffer& tile : tiles_) {
      rings[tile] = MakeBuffer(tile->name, tile->dtype, {stages_ * SlotSize(tile)}, tile->scope,
                               tile->origin);
      synchronized.insert(rings[tile]);
    }
    const Expr& step = loop->variable;
    const auto in_slot = [&](const Stmt& statement) {
      return RewriteAccesses(statement, [&](Access& access) {
        if (!rings.contains(access.buffer)) return;
        const Expr start = FloorMod(step, stages_) * SlotSize(access.buffer);
        const Expr& index = access.indices[0];
        access = {rings.at(access.buffer),
                  {index->kind == ExprKind::kRamp
                       ? WithOperands(index, {start + index->operands[0], index->operands[1]})
                       : start + index}};
      });
    };
    const auto fill = [&, all = in_slot(Seq(fills_))](const Expr& when) {
      return Seq({If(Lt(when, loop->operands[0]), Substitute(all, {step}, {when})),
                  Perform(kCommitCopies)});
    };
    Stmt result = Seq({Perform(kBarrier), For("early", stages_ - 1, LoopKind::kSerial, fill),
                       WithParts(loop, loop->operands,
                                 {Seq({Perform(kAwaitCopies, {stages_ - 2}), Perform(kBarrier),
                                       fill(step + (stages_ - 1)), in_slot(use_)})})});
    for (const Buffer& tile : tiles_) result = Allocate(rings.at(tile), result);
    return result;
  }

 private:
  static int64_t SlotSize(const Buffer& tile) { return PaddedBytes(tile) / tile->dtype.bytes(); }

  bool IsTile(const Buffer& buffer) const { return std::ranges::count(tiles_, buffer) > 0; }

  // What is left without the marked allocations, and the statements that fill them.
  Stmt TakeFills(const Stmt& statement) {
    const auto mark = statement->annotations.find(kPipelineStages);
    if (statement->kind == StmtKind::kAllocate && mark != statement->annotations.end()) {
      tiles_.push_back(statement->buffer);
      stages_ = std::clamp(AsInt(mark->second).value_or(0), stages_, kMaxPipelineStages);
      return TakeFills(statement->children[0]);
    }
    if (statement->kind == StmtKind::kAllocate || statement->kind == StmtKind::kSeq) {
      return RewriteChildren(statement, [this](const Stmt& child) { return TakeFills(child); });
    }
    const Effects effects = Effects::Of(statement);
    if (std::ranges::none_of(effects.writes, [this](const Buffer& each) { return IsTile(each); })) {
      used_.insert(effects.reads.begin(), effects.reads.end());
      return statement;
    }
    // A fill may run early only if it changes nothing else, and reads nothing that the loop
    // changes.
    for (const Buffer& buffer : effects.writes)
      is_sound_ = is_sound_ && IsTile(buffer) && !used_.contains(buffer);
    for (const Buffer& buffer : effects.reads) is_sound_ = is_sound_ && !written_.contains(buffer);
    used_.insert(effects.writes.begin(), effects.writes.end());
    fills_.push_back(statement);
    return Seq({});
  }

  std::set<Buffer> written_;
  std::set<Buffer> used_;  // By the statements so far.
  std::vector<Buffer> tiles_;
  int64_t stages_ = 2;
  Stmts fills_;
  Stmt use_;
  bool is_sound_ = true;
};

// The first element of a scalar or dense access that is aligned to its own size. Otherwise null.
Expr AlignedStart(const Expr& index) {
  if (index->dtype.lanes == 1) return index;
  const bool is_dense = index->kind == ExprKind::kRamp && AsInt(index->operands[1]) == 1;
  return is_dense && IsMultiple(index->operands[0], index->dtype.lanes) ? index->operands[0]
                                                                        : Expr();
}

bool IsZeroBits(const Expr& value) {
  if (value->kind == ExprKind::kBroadcast || IsCall(value, Intrinsic::kReinterpret))
    return IsZeroBits(value->operands[0]);
  return Equal(value, Constant(value->dtype, 0));
}

Stmt AsCopy(const Stmt& store, const std::set<Buffer>& allocated) {
  Expr value = store->operands[1];
  Expr condition = Bool(true);
  if (IsCall(value, Intrinsic::kIfThenElse) && IsZeroBits(value->operands[2])) {
    condition = value->operands[0];
    value = Expr(value->operands[1]);
  }
  const int64_t bytes = value->dtype.bytes();
  if (value->kind != ExprKind::kLoad || allocated.contains(value->buffer) ||
      (bytes != 4 && bytes != 8 && bytes != 16))
    return store;
  const Expr to = AlignedStart(store->operands[0]);
  const Expr from = AlignedStart(value->operands[0]);
  if (!to || !from || Loads(from)) return store;
  return Perform(kCopyAsync,
                 {Load(store->buffer, {to}), Load(value->buffer, {from}), bytes, condition});
}

}  // namespace

Stmt Pipeline(const Stmt& body, std::set<Buffer>& synchronized) {
  if (Binds(body, kThreadAxes)) return body;
  Stmt loop =
      RewriteChildren(body, [&](const Stmt& child) { return Pipeline(child, synchronized); });
  if (loop->kind != StmtKind::kFor || loop->loop_kind == LoopKind::kBound) return loop;
  const Iteration iteration(loop->children[0]);
  return iteration.CanOverlap() ? iteration.Overlapped(loop, synchronized) : loop;
}

Stmt CopyAsynchronously(const Stmt& body, const std::set<Buffer>& pipelined) {
  const std::set<Buffer> allocated = AllocatedIn(body);
  return RewriteStmts(body, [&](const Stmt& statement) {
    const bool fills = statement->kind == StmtKind::kStore && pipelined.contains(statement->buffer);
    return fills ? AsCopy(statement, allocated) : statement;
  });
}

}  // namespace tenon::loop
