#include "compiler/backends/cpu/strategies/attention_blocks.h"

#include <algorithm>
#include <utility>

#include "compiler/backends/cpu/strategies/attention_weights.h"
#include "compiler/backends/cpu/strategies/blocking.h"
#include "compiler/backends/cpu/strategies/contraction.h"
#include "compiler/backends/cpu/strategies/tasks.h"
#include "compiler/backends/cpu/strategies/transpose.h"
#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/walk.h"
#include "compiler/ops/loop_writer.h"

namespace tenon::backends {
namespace {

using loop::Expr;
using loop::Exprs;
using ops::At;

// Every height of register tile divides it.
constexpr int64_t kRowUnit = 24;
// The long chain of steps in exp needs so many under way.
constexpr int64_t kWeighedVectors = 4;

// Each block reads all the keys and values. If those outgrow the cache, it needs more rows.
int64_t RowsOfBlock(const Attention& attention, const CpuModel& cpu, Knobs& knobs) {
  const int64_t bytes = Estimate(attention.keys.count()) * kFloat32.bytes() *
                        IntValue(attention.depth.count() + attention.columns.count());
  const int64_t most = knobs.Choose("block", bytes > cpu.l2_bytes / 2 ? 2 * kRowUnit : kRowUnit,
                                    {kRowUnit / 2, kRowUnit, 2 * kRowUnit, 4 * kRowUnit});
  const std::optional<int64_t> rows = AsInt(attention.rows.count());
  return rows ? Blocks::Evenly(*rows, most).size : most;
}

class BlockWriter {
 public:
  BlockWriter(const Attention& attention, const CpuModel& cpu, Knobs& knobs)
      : attention_(attention),
        cpu_(cpu),
        knobs_(knobs),
        size_(RowsOfBlock(attention, cpu, knobs)) {}

  loop::Stmt Write(const Expr& threads) && {
    const Expr heads = attention_.batches.count();
    const Expr blocks = CeilDiv(rows_, size_);
    // Each share packs the keys anew, so threads that get whole heads evenly get no shares.
    const Expr shares = code_.Let(
        "shares", Select(Eq(FloorMod(heads, threads), 0), 1, PiecesOfTask(heads, threads, blocks)));
    code_.Parallel("task", heads * shares, [&](const Expr& task) {
      head_ = code_.Let("head", UpTo(heads - 1, FloorDiv(task, shares)));
      const Expr share = FloorMod(task, shares);
      const Expr first = code_.Let("first", FloorDiv(blocks * share, shares));
      code_.Add(WithPanels([&](const te::Tensor& keys, const te::Tensor& values) {
        return loop::For("block", FloorDiv(blocks * (share + 1), shares) - first,
                         loop::LoopKind::kSerial, [&](const Expr& block) {
                           return loop::Let(
                               "start", UpTo(blocks - 1, first + block) * size_,
                               [&](const Expr& start) { return Block(start, keys, values); });
                         });
      }));
    });
    return std::move(code_).Finish();
  }

 private:
  // A matrix of the head in panels, and the loops that fill those. The columns that the last panel
  // has to spare repeat the matrix's last.
  std::pair<te::Tensor, loop::Stmt> Pack(const char* name, const Expr& element,
                                         const AxisGroup& depth, const AxisGroup& columns) const {
    const Expr count = columns.count();
    const int64_t width =
        AsInt(count) ? cpu_.PanelWidth(kFloat32, IntValue(count)) : cpu_.Tile(kFloat32).columns;
    const Exprs shape = {CeilDiv(count, width), depth.count(), width};
    const te::Tensor formula = te::Compute(name, shape, [&](const Exprs& i) {
      const Expr column = i[0] * width + i[2];
      const bool is_whole = AsInt(FloorMod(count, width)) == 0;
      return columns.At(depth.At(attention_.batches.At(element, head_), i[1]),
                        is_whole ? column : Min(column, count - 1));
    });
    loop::Stmt fill = BuildTranspose(formula, cpu_);
    if (fill == nullptr) {
      ops::LoopWriter code;
      code.For("panel", shape[0], [&](const Expr& panel) {
        code.For("step", shape[1], [&](const Expr& step) {
          ForEachColumn(code, width, [&](const Expr& column) {
            const Exprs index = {panel, step, column};
            code.Add(
                Store(formula.buffer(), index, Substitute(formula.body(), formula.axes(), index)));
          });
        });
      });
      fill = std::move(code).Finish();
    }
    const te::Tensor panels = te::Placeholder(name, kFloat32, shape);
    return {panels, ReplaceBuffers(fill, {formula.buffer()}, {panels.buffer()})};
  }

  loop::Stmt WithPanels(
      absl::FunctionRef<loop::Stmt(const te::Tensor& keys, const te::Tensor& values)> body) const {
    const auto [keys, fill_keys] = Pack("keys", attention_.key, attention_.depth, attention_.keys);
    const auto [values, fill_values] =
        Pack("values", attention_.value, attention_.keys, attention_.columns);
    return Allocate(
        keys.buffer(),
        Allocate(values.buffer(), loop::Seq({fill_keys, fill_values, body(keys, values)})));
  }

  void ForEachColumn(ops::LoopWriter& code, int64_t count, ops::LoopWriter::Body body) const {
    code.For("vector", count / lanes_, [&](const Expr& vector) {
      code.Lanes(lanes_, [&](const Expr& lane) { body(vector * lanes_ + lane); });
    });
    if (count % lanes_ == 0) return;
    code.Lanes(count % lanes_, [&](const Expr& lane) { body(count / lanes_ * lanes_ + lane); });
  }

  // Stores `finish` of the product of a block's rows and some panels in `result`.
  loop::Stmt Multiply(const char* name, const te::Tensor& left, const te::Tensor& panels,
                      const Exprs& shape, const te::Tensor& result,
                      absl::FunctionRef<Expr(const Exprs& index, const Expr& sum)> finish) const {
    const Expr& width = panels->shape[2];
    const te::Tensor sums = te::Reduce(
        name, shape, te::Reducer::kSum, {panels->shape[1]}, [&](const Exprs& i, const Exprs& k) {
          return left({i[0], k[0]}) * panels({FloorDiv(i[1], width), k[0], FloorMod(i[1], width)});
        });
    const te::Tensor output =
        te::Compute(name, shape, [&](const Exprs& i) { return finish(i, sums(i)); });
    const loop::Stmt loops = knobs_.Within(name, [&] {
      return BuildContraction(Contraction::Recognize(sums).value(), output,
                              te::Region::Whole(output), cpu_, knobs_,
                              {.is_in_task = true, .is_output_cached = true});
    });
    return Redirect(loops, output.buffer(), result.buffer(), {0, 0});
  }

  // The queries from `start` on. Of a fixed number, the last block goes back over a few, so that
  // all have one shape.
  loop::Stmt Block(const Expr& start, const te::Tensor& keys, const te::Tensor& values) const {
    const bool is_fixed = AsInt(rows_).has_value();
    const Expr count = is_fixed ? size_ : loop::ExtentVariable("block_rows", size_);
    const Expr pitch = CeilDiv(keys_, lanes_) * lanes_;
    const te::Tensor queries = te::Placeholder("queries", kFloat32, {size_, depth_});
    const te::Tensor weights = te::Placeholder("weights", kFloat32, {size_, pitch});
    const te::Tensor sums = te::Placeholder("sums", kFloat32, {size_, columns_});

    ops::LoopWriter code;
    const Expr top = code.Let("top", is_fixed ? Min(start, rows_ - size_) : start);
    const auto in_row = [&](const Expr& expr, const Expr& row) {
      return attention_.rows.At(attention_.batches.At(expr, head_), top + row);
    };
    code.For("row", count, [&](const Expr& row) {
      // Those of the next block, so that they arrive while this one is multiplied.
      for (int64_t feature = 0; feature < depth_; feature += kCacheLineBytes / kFloat32.bytes()) {
        const Expr next = in_row(attention_.depth.At(attention_.query, feature), row + size_);
        code.Add(Prefetch(next->buffer, next->operands));
      }
      ForEachColumn(code, depth_, [&](const Expr& feature) {
        code.Add(Store(queries.buffer(), {row, feature},
                       in_row(attention_.depth.At(attention_.query, feature), row)));
      });
    });
    code.Add(Multiply(
        "scores", queries, keys, {count, keys_}, weights, [&](const Exprs& i, const Expr& sum) {
          const Expr score = in_row(attention_.keys.At(attention_.score, i[1]), i[0]);
          return Substitute(score, {attention_.product}, {sum}) * Like(sum, attention_.scale);
        }));
    const loop::Buffer totals = code.Array("totals", kFloat32, size_);
    code.For("row", count, [&](const Expr& row) {
      code.Store(
          totals, row,
          WeighScores(weights.buffer(), row * pitch, keys_, lanes_, kWeighedVectors, code).total);
    });
    code.Add(Multiply("values", weights, values, {count, columns_}, sums,
                      [](const Exprs&, const Expr& sum) { return sum; }));
    code.For("row", count, [&](const Expr& row) {
      code.If(Le(start, top + row), [&] {
        const Expr is_void = code.Let("is_void", attention_.IsVoid(At(totals, row)));
        const Expr factor = code.Let("factor", loop::Constant(kFloat32, 1) / At(totals, row));
        ForEachColumn(code, columns_, [&](const Expr& column) {
          code.Add(
              attention_.Finish(head_, top + row, column,
                                Select(is_void, Like(factor, 0), sums({row, column}) * factor)));
        });
      });
    });
    loop::Stmt whole = std::move(code).Finish();
    if (!is_fixed) whole = Let(count, Min(rows_ - start, size_), whole);
    for (const te::Tensor& own : {queries, weights, sums}) whole = Allocate(own.buffer(), whole);
    return whole;
  }

  const Attention& attention_;
  const CpuModel& cpu_;
  Knobs& knobs_;
  const int64_t size_;  // Of a block.
  const int64_t lanes_ = cpu_.Lanes(kFloat32);
  const int64_t depth_ = IntValue(attention_.depth.count());
  const int64_t columns_ = IntValue(attention_.columns.count());
  const Expr rows_ = attention_.rows.count();
  const Expr keys_ = attention_.keys.count();
  Expr head_;
  ops::LoopWriter code_;
};

}  // namespace

loop::Stmt BuildAttentionInBlocks(const Attention& attention, const CpuModel& cpu, Knobs& knobs) {
  return WithThreads(
      [&](const Expr& threads) { return BlockWriter(attention, cpu, knobs).Write(threads); });
}

}  // namespace tenon::backends
