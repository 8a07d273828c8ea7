#include "compiler/backends/cuda/kernels/warpgroups.h"

#include "absl/strings/str_cat.h"
#include "compiler/backends/cuda/kernels/ptx.h"
#include "compiler/backends/gpu/loops/primitives.h"

namespace tenon::backends {
namespace {

using loop::Buffer;
using loop::Expr;
using loop::kWarpLanes;
using loop::Perform;
using loop::Seq;
using loop::Stmt;
using ptx::Run;
using ptx::Word;

Stmt AwaitPhase(const Expr& barrier, const Expr& phase) {
  return Run(
      "{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [$0], $1; "
      "@!p bra again; }",
      {barrier, Word(FloorMod(phase, 2))});
}

}  // namespace

Ring::Ring(const std::string& name, DType dtype, int64_t slots, int64_t slot_elements,
           bool is_for_pair)
    : slots_(slots),
      slot_elements_(slot_elements),
      is_for_pair_(is_for_pair),
      tiles_(loop::MakeBuffer(name, dtype, {slots * slot_elements}, "shared")),
      barriers_(loop::MakeBuffer(name + "_barriers", kUInt64, {2 * slots}, "shared")) {}

Expr Ring::Full(const Expr& turn) const {
  return ptx::SharedAddress(barriers_, FloorMod(turn, slots_));
}

Expr Ring::Free(const Expr& turn) const {
  return ptx::SharedAddress(barriers_, slots_ + FloorMod(turn, slots_));
}

Stmt Ring::Initialize(int64_t consumer_warps) const {
  const auto init = [](const Expr& barrier, int64_t arrivals) {
    return Run(absl::StrCat("mbarrier.init.shared::cta.b64 [$0], ", arrivals, ";"), {barrier});
  };
  return loop::Unrolled("slot", slots_, [&](const Expr& slot) {
    return Seq({init(Full(slot), 1), init(Free(slot), consumer_warps * (is_for_pair_ ? 2 : 1))});
  });
}

Stmt Ring::Reserve(const Expr& turn) const {
  // The phase before a barrier's first counts as over, so the first lap does not wait.
  return Seq({AwaitPhase(Free(turn), FloorDiv(turn, slots_) + 1),
              Run(absl::StrCat("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], ",
                               slot_elements_ * tiles_->dtype.bytes(), ";"),
                  {Full(turn)})});
}

PanelTarget Ring::Target(const Expr& turn, const Expr& element) const {
  return {ptx::SharedAddress(tiles_, FloorMod(turn, slots_) * slot_elements_ + element),
          Full(turn)};
}

Stmt Ring::Await(const Expr& turn) const { return AwaitPhase(Full(turn), FloorDiv(turn, slots_)); }

Stmt Ring::Release(const Expr& turn, const Expr& lane) const {
  if (!is_for_pair_)
    return If(Eq(lane, 0), Run("mbarrier.arrive.shared::cta.b64 _, [$0];", {Free(turn)}));
  return If(Lt(lane, 2),
            Run("mbarrier.arrive.shared::cluster.b64 _, [$0];", {ptx::InBlock(Free(turn), lane)}));
}

// Its fields count 16 bytes: the start, the distance between panels, and that between eight lines.
Expr Ring::Descriptor(const Expr& turn, const Expr& element, int64_t lines) const {
  constexpr int64_t kUnit = 8;
  constexpr int64_t kSwizzleAndEightLines = 1 << 30 | 8 * kPanelWidth / kUnit;
  const Expr start = FloorDiv(FloorMod(Cast(loop::kIndex, ptx::SharedAddress(tiles_, 0)), 1 << 18),
                              loop::kVectorBytes);
  const Expr low = start + FloorDiv(FloorMod(turn, slots_) * slot_elements_ + element, kUnit) +
                   (lines * kPanelWidth / kUnit << 16);
  return ptx::Pure("mov.b64 $r, {$0, $1};", kUInt64, {Word(low), Word(kSwizzleAndEightLines)});
}

Stmt Wgmma::operator()(const Buffer& sums, const Expr& first, const Expr& left, const Expr& right,
                       bool adds) const {
  const char* type = dtype == kFloat16 ? ".f16" : ".bf16";
  const std::string text =
      absl::StrCat("wgmma.mma_async.sync.aligned.m64n", columns, "k16.f32", type, type,
                   adds ? " $0, $1, $2, 1" : " $r, $0, $1, 0", ", 1, 1, ",
                   left->dtype.lanes == 1 ? "0, " : "", right_runs_along_columns ? "1;" : "0;");
  const int64_t count = columns / 2;
  return ptx::StoreRun(sums, first,
                       adds ? ptx::Updated(text, {ptx::LoadRun(sums, first, count), left, right})
                            : ptx::Ordered(text, kFloat32.WithLanes(count), {left, right}));
}

Stmt Wgmma::Fence() { return Run("wgmma.fence.sync.aligned;"); }

Stmt Wgmma::Commit() { return Run("wgmma.commit_group.sync.aligned;"); }

Stmt Wgmma::Await(int spared) {
  return Run(absl::StrCat("wgmma.wait_group.sync.aligned ", spared, ";"));
}

Stmt Wgmma::Pin(const Buffer& registers) {
  return ptx::StoreRun(
      registers, 0, ptx::Updated("", {ptx::LoadRun(registers, 0, IntValue(registers->shape[0]))}));
}

// Larger clusters do not tile the multiprocessors evenly, so the GPU deals those out.
bool Crew::Persists() const {
  return jobs * cluster > kMultiprocessors * resident && (cluster == 1 || shares_rings);
}

Stmt Crew::ForEachJob(const Expr& block, Job body) const {
  const Expr first = FloorDiv(block, cluster);
  if (!Persists()) return body(first, 0);
  // The bounds change no value. They let the simplifier keep the indices in 32 bits.
  const Expr teams = Min(Max(FloorDiv(ptx::BlockCount(), cluster), 1), jobs);
  return For("round", Min(CeilDiv(jobs - first, teams), jobs), loop::LoopKind::kSerial,
             [&](const Expr& round) {
               return Let("job", Min(first + round * teams, jobs - 1),
                          [&](const Expr& job) { return body(job, round); });
             });
}

Stmt Crew::SyncCluster() const { return Perform(loop::kClusterBarrier, {cluster, 1, 1}); }

Stmt Crew::Launch(
    const std::vector<const Ring*>& rings, std::vector<Buffer> shared,
    absl::FunctionRef<Stmt(const Expr& block)> produce,
    absl::FunctionRef<Stmt(const Expr& block, const Expr& warp, const Expr& lane)> consume,
    const std::function<Stmt(const Expr& block)>& prefetch) const {
  const int64_t consumers = groups * kGroupWarps;
  // Registers move between whole warpgroups.
  const int64_t warps = consumers + (moves_registers ? kGroupWarps : 1);
  const auto set_registers = [&](const char* way, int count) {
    return moves_registers ? Run(absl::StrCat("setmaxnreg.", way, ".sync.aligned.u32 ", count, ";"))
                           : nullptr;
  };
  loop::Stmts start;
  for (const Ring* ring : rings) {
    start.push_back(ring->Initialize(consumers));
    for (const Buffer& buffer : ring->buffers()) shared.push_back(buffer);
  }
  start.push_back(Run("fence.mbarrier_init.release.cluster;"));

  const auto each_thread = [&](const Expr& block, const Expr& thread, const Expr& warp) {
    const Stmt producer = produce(block);
    loop::Stmts prefetches;
    for (const Expr& map : TensorMapsIn(producer))
      prefetches.push_back(Run("prefetch.tensormap [$0];", {map}));
    const auto as_producer = [&](const Stmt& body) {
      return If(Eq(warp, consumers), If(ptx::IsElected(), body));
    };
    return Seq({Perform(ptx::kFitBlocks, {resident}), Persists() ? Perform(ptx::kPersist) : nullptr,
                as_producer(Seq({Seq(prefetches), Seq(start)})),
                shares_rings ? SyncCluster() : Perform(loop::kBarrier),
                prefetch ? as_producer(prefetch(block)) : nullptr, Perform(ptx::kAwaitPrevious),
                If(Lt(warp, consumers),
                   Seq({set_registers("inc", groups == 2 ? 232 : 216),
                        consume(block, warp, FloorMod(thread, kWarpLanes)),
                        // The other block may still release a slot of this one.
                        shares_rings ? SyncCluster() : nullptr}),
                   Seq({set_registers("dec", 40), as_producer(producer)}))});
  };
  return loop::ForAxis(0, jobs * cluster, [&](const Expr& block) {
    return ptx::AllocateAll(
        shared, loop::ForAxis(loop::kFirstThreadAxis, warps * kWarpLanes, [&](const Expr& thread) {
          return Let("warp", ptx::WarpOf(thread),
                     [&](const Expr& warp) { return each_thread(block, thread, warp); });
        }));
  });
}

}  // namespace tenon::backends
