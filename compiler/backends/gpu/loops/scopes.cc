#include <algorithm>
#include <string_view>

#include "base/status.h"
#include "compiler/backends/gpu/loops/passes.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

constexpr std::string_view kScopes[] = {"", "global", "shared", "local"};

// Whether it asks to be in a block's memory or a thread's.
bool IsNear(const Buffer& buffer) { return buffer->scope == "shared" || buffer->scope == "local"; }

absl::Status CheckKnown(const Buffer& buffer) {
  if (std::ranges::count(kScopes, buffer->scope) > 0) return absl::OkStatus();
  return Blame(buffer->origin, InputError(buffer->name, ": a GPU has no scope \"", buffer->scope,
                                          "\"; it has global, shared and local"));
}

absl::Status Refusal(const Buffer& buffer, std::string_view reason) {
  return Blame(buffer->origin,
               InputError(buffer->name, " cannot be in ", buffer->scope, " memory: ", reason));
}

}  // namespace

absl::Status VerifyScopes(const GpuFunction& function) {
  for (const Buffer& buffer : function.parameters) {
    if (!IsNear(buffer)) continue;
    return Refusal(buffer,
                   "it is an argument, or its size is open; compute it at a loop that reads "
                   "a part of constant size, or bind the sizes");
  }
  for (const Buffer& buffer : function.workspace) {
    TENON_RETURN_IF_ERROR(CheckKnown(buffer));
    if (!IsNear(buffer)) continue;
    return Refusal(buffer,
                   "it is computed outside the loops over blocks, so it has to outlast them; "
                   "compute it at a loop within those, or make it \"global\"");
  }
  absl::Status status;
  for (const Launch& launch : function.launches) {
    for (const Buffer& buffer : launch.shared) status.Update(CheckKnown(buffer));
    ForEachStmt(launch.body, [&](const Stmt& statement) {
      if (statement->kind == StmtKind::kAllocate) status.Update(CheckKnown(statement->buffer));
    });
  }
  return status;
}

}  // namespace tenon::loop
