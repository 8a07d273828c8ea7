#include "compiler/backends/gpu/loops/launches.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "compiler/backends/gpu/loops/passes.h"
#include "compiler/backends/gpu/loops/wide_math.h"
#include "compiler/loop/fold.h"
#include "compiler/loop/math.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/text.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

constexpr int64_t kMaxLocalBytes = 256 << 10;

// A loop that cannot be vectors is unrolled, so that what it indexes can still be registers.
Stmt VectorizeOrUnroll(const Stmt& body, bool has_vectors) {
  return RewriteStmts(body, [&](const Stmt& loop) {
    if (!IsLoop(loop, LoopKind::kVectorized)) return loop;
    if (has_vectors) {
      Stmt vectors = Vectorize(loop);
      if (!vectors->variable.Is(loop->variable)) return vectors;
    }
    return WithKind(loop, LoopKind::kUnrolled);
  });
}

// A GPU takes many instructions to divide 64 bits.
Stmt NarrowDivisions(const Stmt& statement, const Simplifier& facts) {
  Simplifier narrowed = facts;  // It knows the ranges that the casts hide, too.
  const auto fits = [&](const Expr& index) {
    const std::optional<Interval> range = narrowed.RangeOf(index);
    return range && range->min >= 0 && range->max <= INT32_MAX;
  };
  Exprs operands;
  for (const Expr& operand : statement->operands) {
    operands.push_back(Rewrite(operand, [&](const Expr& node) {
      const bool divides =
          IsBinary(node, BinaryOp::kFloorDiv) || IsBinary(node, BinaryOp::kFloorMod);
      if (!divides || !std::ranges::all_of(node->operands, fits)) return node;
      Expr narrow = Cast(kIndex, Binary(node->op, Cast(kUInt32, node->operands[0]),
                                        Cast(kUInt32, node->operands[1])));
      narrowed.Assume(narrow, narrowed.RangeOf(node));
      return narrow;
    }));
  }
  const Simplifier inside = facts.Within(statement);
  Stmts children;
  for (const Stmt& child : statement->children)
    children.push_back(NarrowDivisions(child, children.empty() ? inside : facts));
  return WithParts(statement, std::move(operands), std::move(children));
}

absl::Status CheckRoom(const std::vector<Buffer>& buffers, std::string_view whose, int64_t limit) {
  int64_t used = 0;
  for (const Buffer& buffer : buffers) {
    used += PaddedBytes(buffer);
    if (used <= limit) continue;
    return Blame(buffer->origin, InputError("with ", buffer->name, ", ", whose, " needs ", used,
                                            " bytes of its own, and may have ", limit,
                                            "; compute less of it at a time"));
  }
  return absl::OkStatus();
}

// Whether each tensor-core operation is reached by whole warps.
bool HasWholeWarps(const Stmt& statement, const GpuSizes& sizes, const GpuModel& gpu) {
  if (GpuAxisOf(statement) == kFirstThreadAxis &&
      AsInt(FloorMod(statement->operands[0], kWarpLanes)) == 0 &&
      sizes[kFirstThreadAxis] % kWarpLanes == 0) {
    return true;
  }
  const auto runs_micro_kernel = [&](const Expr& operand) {
    return IsCall(operand, Intrinsic::kPrimitive) &&
           std::ranges::count(gpu.micro_kernels, operand->name,
                              &backends::MicroKernel::instruction) > 0;
  };
  return std::ranges::none_of(statement->operands, runs_micro_kernel) &&
         std::ranges::all_of(statement->children,
                             [&](const Stmt& child) { return HasWholeWarps(child, sizes, gpu); });
}

absl::Status Finish(Launch& launch, const ThreadParts& parts, const GpuModel& gpu) {
  if (!HasWholeWarps(launch.body, launch.sizes, gpu)) {
    return InputError(
        "tensor cores need threadIdx.x for the lanes of a warp: bind warps to threadIdx.y "
        "and .z, and give threadIdx.x a multiple of 32 elsewhere");
  }
  std::set<Buffer> own;
  std::set<Buffer> pipelined;
  if (launch.threads() > 1) {
    launch.body = Pipeline(KeepInRegisters(launch, parts, own), pipelined);
    launch.body = OverlayBranches(launch.body, own, pipelined);
  }
  launch.body = VectorizeOrUnroll(launch.body, gpu.has_vectors);
  if (gpu.has_async_copies) launch.body = CopyAsynchronously(launch.body, pipelined);
  if (launch.threads() > 1) {
    pipelined.insert(own.begin(), own.end());
    launch.body = InsertBarriers(launch, pipelined);
  }
  TakeShared(launch, own);
  launch.body = NarrowDivisions(launch.body, Simplifier());

  const std::set<Buffer> local = AllocatedIn(launch.body);
  std::vector<Buffer> by_size(local.begin(), local.end());
  std::ranges::sort(by_size, {},
                    [](const Buffer& each) { return std::pair(PaddedBytes(each), each->name); });
  TENON_RETURN_IF_ERROR(CheckRoom(by_size, "a thread", kMaxLocalBytes));
  return CheckRoom(launch.shared, "a block", gpu.shared_bytes);
}

}  // namespace

absl::StatusOr<GpuFunction> LowerForGpu(const Function& function, const GpuModel& gpu) {
  TENON_RETURN_IF_ERROR(Verify(function));
  TENON_RETURN_IF_ERROR(VerifyAllocations(function.body));
  Stmt body = Simplifier().Simplify(FlattenAccesses(function.body));
  ThreadParts parts;
  TENON_ASSIGN_OR_RETURN(const Stmt distributed, Cooperate(body, parts));
  if (distributed != body) body = Simplifier().Simplify(distributed);
  TENON_ASSIGN_OR_RETURN(const Stmt tensorized, UseTensorCores(body, gpu));
  if (tensorized != body) body = Simplifier().Simplify(tensorized);
  body = WidenHalves(body);
  if (!gpu.has_half_casts) body = ExpandHalfCasts(body);
  const bool keeps_exp = function.attributes.contains(kApproximateExp);
  body = RewriteExprs(body, [&](const Expr& node) {
    return keeps_exp && IsCall(node, Intrinsic::kExp) ? node : ExpandMath(node);
  });
  if (!gpu.has_math_library) body = RewriteExprs(body, ExpandWideMath);

  GpuFunction result{.name = function.name, .parameters = function.parameters};
  SplitIntoLaunches(body, gpu, result);
  for (Launch& launch : result.launches) TENON_RETURN_IF_ERROR(Finish(launch, parts, gpu));
  TENON_RETURN_IF_ERROR(VerifyScopes(result));
  return result;
}

std::string ToText(const GpuFunction& function) {
  std::string text;
  for (const Launch& launch : function.launches) {
    Function part{.name = function.name, .parameters = function.parameters, .body = launch.body};
    part.parameters.insert(part.parameters.end(), function.workspace.begin(),
                           function.workspace.end());
    for (const Buffer& buffer : launch.shared)
      part.body = Allocate(buffer, part.body, Bool(true), {{"shared", Bool(true)}});
    const auto threads = launch.sizes.begin() + kFirstThreadAxis;
    absl::StrAppend(&text, "// ", absl::StrJoin(launch.sizes.begin(), threads, "x"), " blocks of ",
                    absl::StrJoin(threads, launch.sizes.end(), "x"), " threads\n", ToText(part));
  }
  return text;
}

int64_t PaddedBytes(const Buffer& buffer) {
  return RoundUp(std::max<int64_t>(IntValue(Product(buffer->shape)), 1) * buffer->dtype.bytes(),
                 kVectorBytes);
}

}  // namespace tenon::loop
