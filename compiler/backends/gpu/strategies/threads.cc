#include "compiler/backends/gpu/strategies/threads.h"

#include <algorithm>
#include <cstdint>

#include "compiler/backends/gpu/loops/primitives.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using loop::Expr;
using loop::LoopKind;
using loop::Stmt;

// Such loops are long and need many registers, so small blocks spread them best.
constexpr int64_t kBlockThreads = 128;

bool HasParallelLoop(const Stmt& statement) {
  return IsLoop(statement, LoopKind::kParallel) ||
         std::ranges::any_of(statement->children, HasParallelLoop);
}

// Each iteration of `loop` goes to one of a block's threads.
Stmt OverThreads(const Stmt& loop) {
  const Expr& extent = loop->operands[0];
  const int64_t threads = std::min(AsInt(extent).value_or(kBlockThreads), kBlockThreads);
  return loop::ForAxis(loop::kFirstThreadAxis, threads, [&](const Expr& thread) {
    return For("round", CeilDiv(extent - thread, threads), LoopKind::kSerial,
               [&](const Expr& round) {
                 return Let(loop->variable, round * threads + thread, loop->children[0]);
               });
  });
}

Stmt WithinBlock(const Stmt& statement) {
  if (!IsLoop(statement, LoopKind::kParallel)) return RewriteChildren(statement, WithinBlock);
  if (!HasParallelLoop(statement->children[0])) return OverThreads(statement);
  return WithinBlock(WithKind(statement, LoopKind::kSerial));
}

Stmt OverBlocks(const Stmt& statement) {
  if (statement->kind != loop::StmtKind::kFor) return RewriteChildren(statement, OverBlocks);
  if (!IsLoop(statement, LoopKind::kParallel)) return WithinBlock(statement);
  const Expr& extent = statement->operands[0];
  const Stmt& body = statement->children[0];
  if (HasParallelLoop(body)) {
    return loop::ForAxis(0, extent, [&](const Expr& block) {
      return Let(statement->variable, block, WithinBlock(body));
    });
  }
  const int64_t threads = std::min(AsInt(extent).value_or(kBlockThreads), kBlockThreads);
  return loop::ForAxis(0, CeilDiv(extent, threads), [&](const Expr& block) {
    return loop::ForAxis(loop::kFirstThreadAxis, threads, [&](const Expr& thread) {
      return Let(statement->variable, block * threads + thread,
                 If(Lt(statement->variable, extent), body));
    });
  });
}

}  // namespace

Stmt BindToThreads(const Stmt& loops) {
  // A GPU's vector accesses must be aligned, which nothing here promises.
  return OverBlocks(RewriteStmts(loops, [](const Stmt& each) {
    return IsLoop(each, LoopKind::kVectorized) ? WithKind(each, LoopKind::kSerial) : each;
  }));
}

}  // namespace tenon::backends
