#include "compiler/backends/cuda/kernels/sum_writer.h"

#include <algorithm>
#include <utility>

#include "compiler/backends/cuda/kernels/ptx.h"
#include "compiler/backends/gpu/loops/primitives.h"
#include "compiler/loop/fold.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using loop::Expr;
using loop::kWarpLanes;
using loop::Seq;
using loop::Stmt;
using loop::Unrolled;

constexpr int64_t kPatchColumns = 64;
constexpr int64_t kQuad = 4;  // The sums in 16 bytes.
// With so many sums, a lane has few registers to spare.
constexpr int64_t kManySums = 128;

// Whether a load may be made wherever it is, with no guard.
bool IsPlain(const Expr& value) {
  return !Any(value, [](const Expr& node) {
    return IsCall(node, loop::Intrinsic::kIfThenElse) ||
           IsCall(node, loop::Intrinsic::kCheckedIndex) ||
           (node->kind == loop::ExprKind::kLoad &&
            std::ranges::any_of(node->operands, loop::Loads));
  });
}

}  // namespace

loop::Buffer SumWriter::SharedFor(int64_t warps) {
  return loop::MakeBuffer("patches", kFloat32, {warps * kWarpRows * kPatchColumns}, "shared");
}

SumWriter::SumWriter(loop::Buffer shared, Tile tile, Expr rows, int64_t columns, Finish finish)
    : shared_(std::move(shared)),
      tile_(std::move(tile)),
      rows_(std::move(rows)),
      columns_(columns),
      totals_(ptx::Registers("totals", kFloat32, kColumnUnit)),
      variables_{loop::Variable("row"), loop::Variable("column"), loop::Variable("round"),
                 loop::Variable("element")} {
  const Expr& element = variables_[3];
  store_ = finish(variables_[0], variables_[1], Load(totals_, {element}));
  if (store_->buffer->dtype.bytes() >= 4) run_ = kQuad;
  const auto is_input = [&](const Expr& node) {
    return node->kind == loop::ExprKind::kLoad && node->buffer != totals_;
  };
  if (!IsPlain(store_->operands.back())) return;
  // The bytes of one element that there are registers for, without rows and with them.
  int64_t room[] = {8, IntValue(tile_.sums->shape[0]) >= kManySums ? 2 : 4};
  store_ = RewriteExprs(store_, [&](const Expr& node) {
    if (!is_input(node)) return node;
    const bool has_rows = Uses(node, variables_[0]);
    auto input =
        std::ranges::find_if(inputs_, [&](const Input& each) { return Equal(each.load, node); });
    if (input == inputs_.end()) {
      if ((room[has_rows ? 1 : 0] -= node->dtype.bytes()) < 0) return node;
      const int64_t count = (has_rows ? Rounds() : 1) * run_;
      input =
          inputs_.insert(input, {node, ptx::Registers("fetched", node->dtype, count), has_rows});
    }
    return Load(input->fetched, {has_rows ? variables_[2] * run_ + element : element});
  });
}

int64_t SumWriter::PatchesAcross() const { return loop::CeilDivide(tile_.columns, kPatchColumns); }

int64_t SumWriter::RunsAcross(int64_t patch) const {
  return std::min(tile_.columns - patch % PatchesAcross() * kPatchColumns, kPatchColumns) / run_;
}

int64_t SumWriter::Rounds() const {
  return loop::CeilDivide(kWarpRows * kPatchColumns / run_ / tile_.splits, kWarpLanes);
}

// A row's quads are permuted so that neither the stores, which go down rows, nor the loads, which
// go along one, meet in a bank. If a run has two, the first ones of all runs come first.
Expr SumWriter::StagedIndex(const Expr& row, const Expr& quad) const {
  const auto mixed = [&](const Expr& number, const Expr& more) {
    return FloorMod(Binary(loop::BinaryOp::kXor, number, FloorMod(row, 4) * 2 + more), 16);
  };
  const Expr second = FloorMod(quad, 2);
  const Expr place = run_ == kQuad ? mixed(quad, 0) : second * 8 + mixed(FloorDiv(quad, 2), second);
  return (tile_.warp * kWarpRows + row) * kPatchColumns + place * kQuad;
}

Stmt SumWriter::ForEachElement(absl::FunctionRef<Stmt(const Expr&)> body) const {
  return For("element", run_, loop::LoopKind::kVectorized, body);
}

Stmt SumWriter::WithRun(int64_t patch, const Expr& round,
                        absl::FunctionRef<Stmt(const Run&)> body) const {
  const int64_t share = kWarpRows * kPatchColumns / run_ / tile_.splits;
  const Expr own = round * kWarpLanes + tile_.lane;
  const Expr number = tile_.rank * share + FloorMod(own, share);
  const Expr staged_row = FloorDiv(number, kPatchColumns / run_);
  const Expr wanted = FloorMod(tile_.lane, kPatchColumns / run_);
  const Expr staged_run = Min(wanted, RunsAcross(patch) - 1);
  const Expr row = tile_.bands[patch / PatchesAcross()] + staged_row;
  const Expr run =
      FloorDiv(tile_.first_column + patch % PatchesAcross() * kPatchColumns, run_) + staged_run;
  const Expr exists = And(And(Lt(own, share), Lt(wanted, RunsAcross(patch))),
                          And(Lt(row, rows_), Lt(run, columns_ / run_)));
  return Let("row", Min(row, rows_ - 1), [&](const Expr& inside) {
    return body(
        {staged_row, staged_run, inside, Min(run, columns_ / run_ - 1) * run_, exists, round});
  });
}

Expr SumWriter::At(const Expr& expr, const Run& run, const Expr& element) const {
  return Substitute(expr, variables_, {run.row, run.column + element, run.round, element});
}

Stmt SumWriter::Fetch(int64_t patch, const Expr& round, bool has_rows) const {
  return WithRun(patch, round, [&](const Run& run) {
    loop::Stmts loads;
    for (const Input& input : inputs_) {
      if (input.has_rows != has_rows) continue;
      loads.push_back(ForEachElement([&](const Expr& element) {
        return Store(input.fetched, {round * run_ + element}, At(input.load, run, element));
      }));
    }
    return Seq(loads);
  });
}

Stmt SumWriter::Stage(int64_t patch) const {
  const int64_t first =
      (patch / PatchesAcross() * tile_.columns + patch % PatchesAcross() * kPatchColumns) / 2;
  const Expr pair = FloorMod(tile_.lane, 4);
  return Unrolled("run", RunsAcross(patch) * run_ / kColumnUnit, [&](const Expr& run) {
    return Unrolled("lower", 2, [&](const Expr& lower) {
      const Expr index =
          StagedIndex(FloorDiv(tile_.lane, 4) + lower * 8, run * 2 + FloorDiv(pair, 2));
      return ptx::StoreRun(shared_, index + FloorMod(pair, 2) * 2,
                           ptx::LoadRun(tile_.sums, first + run * 4 + lower * 2, 2));
    });
  });
}

Stmt SumWriter::Gather(const Run& run) const {
  return Unrolled("quad", run_ / kQuad, [&](const Expr& quad) {
    const Expr index = StagedIndex(run.staged_row, run.staged_run * (run_ / kQuad) + quad);
    const auto part = [&](int64_t rank) {
      return ptx::Ordered("ld.shared::cluster.v4.f32 $r, [$0];", kFloat32.WithLanes(kQuad),
                          {ptx::InBlock(ptx::SharedAddress(shared_, index), rank)});
    };
    Expr total = tile_.splits == 1 ? ptx::LoadRun(shared_, index, kQuad) : part(0);
    for (int64_t rank = 1; rank < tile_.splits; ++rank) total = total + part(rank);
    return ptx::StoreRun(totals_, quad * kQuad, total);
  });
}

Stmt SumWriter::Write(const Run& run) const {
  return If(run.exists, ForEachElement([&](const Expr& element) {
              loop::Exprs operands;
              for (const Expr& operand : store_->operands)
                operands.push_back(At(operand, run, element));
              return WithParts(store_, operands, {});
            }));
}

Stmt SumWriter::After(const Stmt& accumulate) const {
  const Stmt meet = tile_.splits == 1 ? ptx::SyncWarp()
                                      : loop::Perform(loop::kClusterBarrier, {tile_.splits, 1, 1});
  const int64_t patches = std::ssize(tile_.bands) * PatchesAcross();
  const bool is_tight = IntValue(tile_.sums->shape[0]) >= kManySums;
  loop::Stmts steps = {
      Unrolled("round", Rounds(), [&](const Expr& round) { return Fetch(0, round, true); }),
      is_tight ? nullptr : Fetch(0, 0, false), accumulate};
  for (int64_t patch = 0; patch < patches; ++patch) {
    const Stmt rounds = Unrolled("round", Rounds(), [&](const Expr& round) {
      return Seq(
          {WithRun(patch, round, [&](const Run& run) { return Seq({Gather(run), Write(run)}); }),
           patch + 1 < patches ? Fetch(patch + 1, round, true) : nullptr});
    });
    steps.insert(steps.end(),
                 {Stage(patch), is_tight || patch > 0 ? Fetch(patch, 0, false) : nullptr, meet,
                  rounds, meet});
  }
  std::vector<loop::Buffer> registers = {totals_};
  for (const Input& input : inputs_) registers.push_back(input.fetched);
  return ptx::AllocateAll(registers, Seq(steps));
}

}  // namespace tenon::backends
