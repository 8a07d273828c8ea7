#include <algorithm>
#include <map>

#include "compiler/backends/gpu/loops/passes.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

void FindShared(const Stmt& statement, const std::set<Buffer>& own, std::vector<Buffer>& shared) {
  if (Binds(statement, kThreadAxes)) return;
  for (const Stmt& child : statement->children) FindShared(child, own, shared);
  const Buffer& buffer = statement->buffer;
  if (statement->kind == StmtKind::kAllocate && !own.contains(buffer) &&
      std::ranges::count(shared, buffer) == 0)
    shared.push_back(buffer);
}

std::vector<Buffer> SharedIn(const Stmt& statement, const std::set<Buffer>& own) {
  std::vector<Buffer> shared;
  FindShared(statement, own, shared);
  return shared;
}

}  // namespace

Stmt OverlayBranches(const Stmt& body, const std::set<Buffer>& own,
                     const std::set<Buffer>& pipelined) {
  if (Binds(body, kThreadAxes)) return body;
  Stmt branch = RewriteChildren(
      body, [&](const Stmt& child) { return OverlayBranches(child, own, pipelined); });
  if (branch->kind != StmtKind::kIf) return branch;

  std::vector<Buffer> unused = SharedIn(branch->children[0], own);
  std::map<Buffer, Buffer> hosts;
  for (const Buffer& guest : SharedIn(branch->children[1], own)) {
    const auto host = std::ranges::find_if(unused, [&](const Buffer& each) {
      return each->name == guest->name && each->dtype == guest->dtype &&
             PaddedBytes(each) >= PaddedBytes(guest) &&
             pipelined.contains(each) == pipelined.contains(guest);
    });
    if (host == unused.end()) continue;
    hosts[guest] = *host;
    unused.erase(host);
  }
  const Stmt moved = RewriteAccesses(branch->children[1], [&](Access& access) {
    if (hosts.contains(access.buffer)) access.buffer = hosts.at(access.buffer);
  });
  return If(branch->operands[0], branch->children[0], RewriteStmts(moved, [&](const Stmt& each) {
              return hosts.contains(each->buffer)
                         ? Allocate(hosts.at(each->buffer), each->children[0])
                         : each;
            }));
}

void TakeShared(Launch& launch, const std::set<Buffer>& own) {
  if (launch.threads() > 1) launch.shared = SharedIn(launch.body, own);
  // After Cooperate, any other that is "shared" is used by a block's first thread alone.
  ForEachStmt(launch.body, [&](const Stmt& each) {
    if (each->kind == StmtKind::kAllocate && each->buffer->scope == "shared" &&
        std::ranges::count(launch.shared, each->buffer) == 0)
      launch.shared.push_back(each->buffer);
  });
  launch.body = RewriteStmts(launch.body, [&](const Stmt& each) {
    return each->kind == StmtKind::kAllocate && std::ranges::count(launch.shared, each->buffer) > 0
               ? each->children[0]
               : each;
  });
}

}  // namespace tenon::loop
