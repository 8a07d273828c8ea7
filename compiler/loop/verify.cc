#include <algorithm>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "compiler/loop/block.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

// What the innermost block may do with a buffer. Each allows all that those before it do.
enum class Right : uint8_t { kNone, kRead, kWrite };

absl::Status VerifyShape(const MatchedBuffer& match) {
  const Buffer& buffer = match.buffer;
  const auto& [source, ranges] = match.source;
  if (buffer->dtype != source->dtype) {
    return InputError(buffer->name, " holds ", buffer->dtype, ", and is matched to ", source->name,
                      ", which holds ", source->dtype);
  }
  if (!buffer->scope.empty()) {
    return InputError(buffer->name, " is matched to ", source->name,
                      ", so it cannot have a memory scope of its own");
  }
  Exprs padded = buffer->shape;
  while (padded.size() < ranges.size()) padded.insert(padded.begin(), 1);
  const auto fits = [](const Expr& extent, const Range& range) {
    return Equal(extent, range.extent);
  };
  if (!std::ranges::equal(padded, ranges, fits)) {
    return InputError("the shape of ", buffer->name, " is not that of its region of ",
                      source->name);
  }
  return absl::OkStatus();
}

class Verifier {
 public:
  absl::Status VerifyFunction(const Function& function) {
    for (const Expr& size : function.sizes) TENON_RETURN_IF_ERROR(Define(size));
    for (const Buffer& parameter : function.parameters) {
      TENON_RETURN_IF_ERROR(Define(parameter, Right::kWrite));
    }
    return VerifyStmt(function.body);
  }

 private:
  struct Entry {
    Right access;
    int block_depth;  // That of the block for which `access` holds. Those within it have none.
    Buffer buffer;    // The one that defines it, if it is a handle.
    bool is_matched = false;
  };

  absl::Status Define(const Expr& variable, Right access = Right::kRead, Buffer buffer = nullptr) {
    if (defined_.try_emplace(variable.get(), Entry{access, block_depth_, std::move(buffer)})
            .second) {
      return absl::OkStatus();
    }
    return InputError(variable->name, " is defined where it already is");
  }
  absl::Status Define(const Buffer& buffer, Right access) {
    return Define(buffer->data, access, buffer);
  }

  // A buffer that lasts for part of the function, whose shape is computed there.
  absl::Status DefineLocal(const Buffer& buffer) {
    for (const Expr& extent : buffer->shape) TENON_RETURN_IF_ERROR(VerifyExpr(extent));
    return Define(buffer, Right::kWrite);
  }

  absl::Status Use(const void* identity, const std::string& name, Right access) const {
    const auto found = defined_.find(identity);
    if (found == defined_.end()) return InputError(name, " is used where it is not defined");
    const Entry& entry = found->second;
    if (access <= (entry.block_depth == block_depth_ ? entry.access : Right::kNone))
      return absl::OkStatus();
    return InputError(name, access == Right::kWrite
                                ? " is written, and is not among the block's writes"
                                : " is read, and is not among the block's reads or writes");
  }
  absl::Status Use(const Buffer& buffer, Right access) const {
    TENON_RETURN_IF_ERROR(Use(buffer->data.get(), buffer->name, access));
    const Entry& owner = defined_.at(buffer->data.get());
    if (owner.buffer == buffer) return absl::OkStatus();
    if (owner.buffer == nullptr || owner.is_matched || owner.buffer->dtype != buffer->dtype) {
      return InputError(buffer->name, " must lie in a parameter or an allocation of ",
                        buffer->dtype);
    }
    for (const Expr& extent : buffer->shape) TENON_RETURN_IF_ERROR(VerifyExpr(extent));
    return absl::OkStatus();
  }

  absl::Status VerifyExpr(const Expr& root) const {
    absl::Status status;
    ForEach(root, [&](const Expr& expr) {
      if (expr->kind == ExprKind::kVariable)
        status.Update(Use(expr.get(), expr->name, Right::kNone));
      if (expr->kind == ExprKind::kLoad) status.Update(Use(expr->buffer, Right::kRead));
    });
    return status;
  }

  absl::Status VerifyRegion(const Region& region, Right access) const {
    TENON_RETURN_IF_ERROR(Use(region.buffer, access));
    if (region.ranges.size() != region.buffer->shape.size()) {
      return InputError(region.buffer->name, " has rank ", region.buffer->shape.size(),
                        ", and a region of it has rank ", region.ranges.size());
    }
    for (const auto& [start, extent] : region.ranges) {
      TENON_RETURN_IF_ERROR(VerifyExpr(start));
      TENON_RETURN_IF_ERROR(VerifyExpr(extent));
    }
    return absl::OkStatus();
  }

  absl::Status VerifyChildren(const Stmt& statement) {
    for (const Stmt& child : statement->children) TENON_RETURN_IF_ERROR(VerifyStmt(child));
    return absl::OkStatus();
  }

  absl::Status VerifyStmt(const Stmt& statement) {
    for (const Expr& operand : statement->operands) TENON_RETURN_IF_ERROR(VerifyExpr(operand));
    switch (statement->kind) {
      case StmtKind::kFor:
      case StmtKind::kLet:
        TENON_RETURN_IF_ERROR(Define(statement->variable));
        TENON_RETURN_IF_ERROR(VerifyChildren(statement));
        defined_.erase(statement->variable.get());
        return absl::OkStatus();
      case StmtKind::kRealize:
        if (defined_.contains(statement->buffer->data.get())) return VerifyChildren(statement);
        [[fallthrough]];
      case StmtKind::kAllocate:
        TENON_RETURN_IF_ERROR(DefineLocal(statement->buffer));
        TENON_RETURN_IF_ERROR(VerifyChildren(statement));
        defined_.erase(statement->buffer->data.get());
        return absl::OkStatus();
      case StmtKind::kStore:
        return Use(statement->buffer, Right::kWrite);
      case StmtKind::kPrefetch:
        return Use(statement->buffer, Right::kNone);
      case StmtKind::kIf:
      case StmtKind::kSeq:
      case StmtKind::kAttribute:
      case StmtKind::kEvaluate:
        return VerifyChildren(statement);
      case StmtKind::kBlock:
        return Annotate(VerifyBlock(statement), absl::StrCat("block ", statement->head->name));
    }
  }

  absl::Status VerifyBlock(const Stmt& block) {
    const BlockHead& head = *block->head;
    for (const BlockAxis& axis : head.axes) {
      TENON_RETURN_IF_ERROR(VerifyExpr(axis.start));
      TENON_RETURN_IF_ERROR(VerifyExpr(axis.extent));
    }
    for (const BlockAxis& axis : head.axes) TENON_RETURN_IF_ERROR(Define(axis.variable));
    for (const Region& read : head.reads) TENON_RETURN_IF_ERROR(VerifyRegion(read, Right::kRead));
    for (const Region& write : head.writes) {
      TENON_RETURN_IF_ERROR(VerifyRegion(write, Right::kWrite));
    }

    ++block_depth_;
    absl::flat_hash_map<const void*, Entry> outside;
    const auto allow = [&](std::span<const Region> regions, Right access) {
      for (const Region& region : regions) {
        Entry& entry = defined_.at(region.buffer->data.get());
        outside.try_emplace(region.buffer->data.get(), entry);
        entry.access = access;
        entry.block_depth = block_depth_;
      }
    };
    allow(head.reads, Right::kRead);
    allow(head.writes, Right::kWrite);
    for (const Buffer& buffer : head.allocations) TENON_RETURN_IF_ERROR(DefineLocal(buffer));
    for (const MatchedBuffer& match : head.matches) {
      TENON_RETURN_IF_ERROR(VerifyRegion(match.source, Right::kRead));
      TENON_RETURN_IF_ERROR(VerifyShape(match));
      TENON_RETURN_IF_ERROR(
          Define(match.buffer, defined_.at(match.source.buffer->data.get()).access));
      defined_.at(match.buffer->data.get()).is_matched = true;
    }
    TENON_RETURN_IF_ERROR(VerifyChildren(block));

    --block_depth_;
    for (const auto& [buffer, entry] : outside) defined_.at(buffer) = entry;
    for (const MatchedBuffer& match : head.matches) defined_.erase(match.buffer->data.get());
    for (const Buffer& buffer : head.allocations) defined_.erase(buffer->data.get());
    for (const BlockAxis& axis : head.axes) defined_.erase(axis.variable.get());
    return absl::OkStatus();
  }

  absl::flat_hash_map<const void*, Entry> defined_;  // The variables and handles in scope.
  int block_depth_ = 0;
};

}  // namespace

absl::Status Verify(const Function& function) {
  return Annotate(Verifier().VerifyFunction(function), function.name);
}

absl::Status VerifyAllocations(const Stmt& body) {
  absl::Status status;
  ForEachStmt(body, [&](const Stmt& statement) {
    if (statement->kind == StmtKind::kAllocate && !AsInt(Product(statement->buffer->shape))) {
      status.Update(absl::InternalError(
          absl::StrCat("the size of ", statement->buffer->name, " is no constant")));
    }
  });
  return status;
}

}  // namespace tenon::loop
