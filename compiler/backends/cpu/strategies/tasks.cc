#include "compiler/backends/cpu/strategies/tasks.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "compiler/backends/cpu/primitives.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using loop::Expr;
using loop::LoopKind;
using loop::Stmt;

// A few microseconds of work.
constexpr double kStatementsPerTask = 4096;

// About how many statements run, if open extents are typical. A vector counts as one.
double Cost(const Stmt& statement) {
  double cost = statement->children.empty() ? 1 : 0;
  for (const Stmt& child : statement->children) cost += Cost(child);
  if (statement->kind != loop::StmtKind::kFor || IsLoop(statement, LoopKind::kVectorized))
    return cost;
  return cost * static_cast<double>(std::max<int64_t>(TypicalValue(statement->operands[0]), 1));
}

}  // namespace

Stmt WithThreads(absl::FunctionRef<Stmt(const Expr&)> body) {
  constexpr int64_t kMostThreads = 1024;
  const Expr threads = loop::PrimitiveCall(kThreads, loop::kIndex, {});
  return loop::Let("threads", UpTo(kMostThreads - 1, threads - 1) + 1, body);
}

Expr NameUpTo(const Expr& most, const Expr& value, std::vector<loop::Definition>& names) {
  Expr bounded = UpTo(most, value);
  if (AsInt(bounded)) return bounded;
  return names.emplace_back(loop::Variable("place"), bounded).variable;
}

Expr PiecesOfTask(const Expr& tasks, const Expr& threads, const Expr& most) {
  // None for one thread, 12 for two, and about 3 for each of many.
  const Expr wanted = Min((threads - 1) * 12, threads * 3 + 6);
  return Max(Min(CeilDiv(wanted, Max(tasks, 1)), most), 1);
}

Stmt GroupIntoTasks(const Stmt& loops) {
  if (!IsLoop(loops, LoopKind::kParallel)) return RewriteChildren(loops, GroupIntoTasks);
  const Stmt& body = loops->children[0];
  const Expr& extent = loops->operands[0];
  const auto group = static_cast<int64_t>(std::ceil(kStatementsPerTask / Cost(body)));
  if (group <= 1) return loops;
  return For("task", CeilDiv(extent, group), LoopKind::kParallel, [&](const Expr& task) {
    return For(
        "member", Min(extent - task * group, group), LoopKind::kSerial,
        [&](const Expr& member) { return Let(loops->variable, task * group + member, body); });
  });
}

Stmt InOneTaskIf(const Expr& condition, const Stmt& loops) {
  if (!IsLoop(loops, LoopKind::kParallel))
    return RewriteChildren(loops, [&](const Stmt& child) { return InOneTaskIf(condition, child); });
  const Expr& extent = loops->operands[0];
  return For("task", Select(condition, 1, extent), LoopKind::kParallel, [&](const Expr& task) {
    return For("member", Select(condition, extent, 1), LoopKind::kSerial, [&](const Expr& member) {
      return Let(loops->variable, task + member, loops->children[0]);
    });
  });
}

}  // namespace tenon::backends
