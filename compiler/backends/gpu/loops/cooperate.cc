// A schedule may compute a "shared" tensor within a thread's loop, as the usual matrix product
// does. The thread loop is then distributed over the statements around that allocation:
//
//   for t in threads:                      sums[threads]
//     sums = 0                             for t in threads:  sums[t] = 0
//     for k:                        ->     for k:
//       shared tile;  fill(tile, k)          shared tile;  fill(tile, k)
//       sums += use(tile, t)                 for t in threads:  sums[t] += use(tile, t)
//     out[t] = sums                        for t in threads:  out[t] = sums[t]
//
// The spine is the statements that have a shared allocation within them, which now run once for the
// block. A leaf is a statement that hangs from it. A buffer on the spine is common if every thread
// would fill it alike, and so it is filled once. Any other gets a part for each thread. This keeps
// the meaning of the loops, so the later passes add barriers as they do anywhere else.

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/status.h"
#include "compiler/backends/gpu/loops/passes.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

// No block has more threads, and far more would overflow the size of a buffer.
constexpr int64_t kMaxThreads = 1024;
constexpr int64_t kMaxElements = int64_t{1} << 32;
// Virtual threads are unrolled, so that their parts can be registers, if they are this few.
constexpr int64_t kMaxUnrolled = 4;

bool IsVirtual(const Stmt& statement) {
  return IsLoop(statement, LoopKind::kBound) && statement->name.starts_with("vthread");
}

// One of the "shared" buffers that are allocated in `statement`, or null.
Buffer FindShared(const Stmt& statement) {
  if (statement->kind == StmtKind::kAllocate && statement->buffer->scope == "shared")
    return statement->buffer;
  for (const Stmt& child : statement->children) {
    if (Buffer found = FindShared(child)) return found;
  }
  return nullptr;
}

bool IsSpine(const Stmt& statement) {
  return statement->kind == StmtKind::kSeq || FindShared(statement) != nullptr;
}

absl::Status Refusal(const Stmt& within, std::string_view reason) {
  const Buffer shared = FindShared(within);
  return Blame(shared->origin, InputError(shared->name, " cannot be in shared memory: ", reason));
}

class Distributor {
 public:
  Distributor(const Stmt& loop, ThreadParts& parts) : loop_(loop), parts_(parts) {
    Collect(loop->children[0]);
    FindCommon();
  }

  absl::StatusOr<Stmt> Run() { return Distribute(loop_->children[0]); }

 private:
  struct Leaf {
    Effects effects;
    bool uses_thread = false;
  };

  Leaf Describe(const Stmt& statement) const {
    Leaf leaf{Effects::Of(statement)};
    ForEachExpr(statement, [&](const Expr& node) { leaf.uses_thread |= node.Is(loop_->variable); });
    return leaf;
  }

  void Collect(const Stmt& statement) {
    if (!IsSpine(statement)) {
      const Leaf& leaf = leaves_.emplace_back(Describe(statement));
      varying_.insert(leaf.effects.writes.begin(), leaf.effects.writes.end());
      return;
    }
    if (statement->kind == StmtKind::kAllocate) on_spine_.insert(statement->buffer);
    for (const Stmt& child : statement->children) Collect(child);
  }

  // Leaves in `varying_` the buffers that are written and are not common.
  void FindCommon() {
    // The candidates are the shared buffers, and those that they are filled from. Any other is
    // better off as a thread's own.
    std::erase_if(varying_, [&](const Buffer& each) {
      return on_spine_.contains(each) && each->scope == "shared";
    });
    for (const Leaf& leaf : std::views::reverse(leaves_)) {
      if (AnyVaries(leaf.effects.writes)) continue;
      for (const Buffer& read : leaf.effects.reads) {
        if (on_spine_.contains(read)) varying_.erase(read);
      }
    }
    for (size_t known = SIZE_MAX; known != varying_.size();) {
      known = varying_.size();
      for (const Leaf& leaf : leaves_) {
        if (Varies(leaf)) varying_.insert(leaf.effects.writes.begin(), leaf.effects.writes.end());
      }
    }
  }

  bool AnyVaries(const std::set<Buffer>& buffers) const {
    return std::ranges::any_of(buffers,
                               [&](const Buffer& each) { return varying_.contains(each); });
  }
  bool Varies(const Leaf& leaf) const {
    return leaf.uses_thread || AnyVaries(leaf.effects.reads) || AnyVaries(leaf.effects.writes);
  }
  bool Varies(const Expr& expr) const {
    return Any(expr, [&](const Expr& node) {
      return node.Is(loop_->variable) || varying_.contains(node->buffer);
    });
  }

  absl::StatusOr<Stmt> Distribute(const Stmt& statement) {
    if (!IsSpine(statement)) return Varies(Describe(statement)) ? ForThreads(statement) : statement;
    if (std::ranges::any_of(statement->operands, [&](const Expr& each) { return Varies(each); })) {
      return Refusal(
          statement,
          absl::StrCat("a loop or a condition around it depends on ", loop_->name,
                       ", so the threads would not reach it together; compute it further "
                       "out, or make it \"local\""));
    }
    Stmts children;
    for (const Stmt& child : statement->children) {
      TENON_ASSIGN_OR_RETURN(children.emplace_back(), Distribute(child));
    }
    Stmt result = WithParts(statement, statement->operands, std::move(children));
    if (result->kind != StmtKind::kAllocate || !varying_.contains(result->buffer)) return result;
    return Expand(result);
  }

  Stmt ForThreads(const Stmt& leaf) const {
    if (!IsVirtual(loop_)) return WithParts(loop_, loop_->operands, {leaf});
    // Each real thread runs its virtual ones in turn.
    if (Binds(leaf, kThreadAxes) && !Varies(leaf->operands[0]))
      return WithParts(leaf, leaf->operands, {ForThreads(leaf->children[0])});
    const Expr& extent = loop_->operands[0];
    const bool is_few = AsInt(extent).value_or(INT64_MAX) <= kMaxUnrolled;
    return For(loop_->variable, extent, is_few ? LoopKind::kUnrolled : LoopKind::kSerial, leaf);
  }

  // The allocation, with a copy of its buffer for each iteration. Those of virtual threads lie
  // together within a real thread's part.
  absl::StatusOr<Stmt> Expand(const Stmt& allocation) {
    const Buffer& one = allocation->buffer;
    const Expr& thread = loop_->variable;
    const int64_t count = AsInt(loop_->operands[0]).value_or(INT64_MAX);
    const int64_t size = IntValue(Product(one->shape));
    if (count > kMaxThreads || size > kMaxElements) {
      return Refusal(allocation,
                     absl::StrCat("each iteration of ", thread->name, " keeps its own ", one->name,
                                  ", and they are too many, or of open number; bind a loop of at "
                                  "most ",
                                  kMaxThreads, " iterations to ", loop_->name));
    }
    const ThreadPart before =
        parts_.contains(one) ? parts_.at(one) : ThreadPart{.start = 0, .size = size};
    ThreadPart after = before;
    Expr offset;
    if (IsVirtual(loop_)) {
      after.start = before.start * count;
      after.size = before.size * count;
      offset = after.start - before.start + thread * before.size;
    } else {
      after.threads.push_back(thread);
      offset = thread * size;
      after.start = offset + before.start;
    }
    const Buffer all = MakeBuffer(one->name, one->dtype, {count * size}, one->scope, one->origin);
    const Stmt body = RewriteAccesses(allocation->children[0], [&](Access& access) {
      if (access.buffer == one) access = {all, {offset + access.indices[0]}};
    });
    parts_.erase(one);
    parts_[all] = std::move(after);
    return Allocate(all, body, Bool(true), allocation->annotations);
  }

  const Stmt& loop_;
  ThreadParts& parts_;
  std::vector<Leaf> leaves_;  // In order.
  std::set<Buffer> on_spine_;
  std::set<Buffer> varying_;
};

}  // namespace

absl::StatusOr<Stmt> Cooperate(const Stmt& body, ThreadParts& parts) {
  absl::Status status;
  Stmt result = RewriteStmts(body, [&](const Stmt& loop) {
    if (!status.ok() || !(Binds(loop, kThreadAxes) || IsVirtual(loop)) || !FindShared(loop))
      return loop;
    const absl::StatusOr<Stmt> distributed = Distributor(loop, parts).Run();
    status = distributed.status();
    return distributed.value_or(loop);
  });
  TENON_RETURN_IF_ERROR(status);
  return result;
}

}  // namespace tenon::loop
