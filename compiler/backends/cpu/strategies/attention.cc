// Shares attention among tasks, each of which is an AttentionTile. Nothing is packed or repeated.
//
// A task has some rows, and most often all the keys. If that makes few tasks, as in a decoder's
// step, each has a span of the keys, and the spans are merged afterwards.

#include "compiler/backends/cpu/strategies/attention.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/backends/cpu/strategies/attention_blocks.h"
#include "compiler/backends/cpu/strategies/attention_tile.h"
#include "compiler/backends/cpu/strategies/channels.h"
#include "compiler/loop/fold.h"
#include "compiler/loop/walk.h"
#include "compiler/ops/loop_writer.h"

namespace tenon::backends {
namespace {

using loop::Buffer;
using loop::Expr;
using ops::At;

constexpr int64_t kFewestLanes = 4;
constexpr int64_t kMostFeatures = 512;
constexpr int64_t kMostFixedQueries = 8;
constexpr int64_t kMostOpenQueries = 24;
constexpr int64_t kWantedTasks = 16;
// For fewer keys, to share them costs as much as it gains.
constexpr int64_t kShortestSpan = 256;

Expr Real(double value) { return loop::Constant(kFloat32, value); }

int64_t LanesFor(const Attention& attention, int64_t most) {
  return std::gcd(std::gcd(IntValue(attention.depth.count()), IntValue(attention.columns.count())),
                  most);
}

// How many neighbouring heads, along the last axis of the batch, read the same keys and values.
int64_t SharingHeads(const Attention& attention) {
  if (attention.batches.extents.empty()) return 1;
  const int64_t heads = AsInt(attention.batches.extents.back()).value_or(1);
  const Expr group = loop::Variable("group");
  const Expr member = loop::Variable("member");
  for (int64_t count = std::min<int64_t>(heads, 256); count > 1; --count) {
    if (heads % count != 0) continue;
    loop::Simplifier ranges = attention.ranges;
    ranges.Assume(group, loop::Interval{0, heads / count - 1});
    ranges.Assume(member, loop::Interval{0, count - 1});
    const auto varies = [&](const Expr& load) {
      const Expr index = Substitute(load->operands[0], {attention.batches.variables.back()},
                                    {group * count + member});
      return Uses(ranges.Simplify(index), member);
    };
    if (!varies(attention.key) && !varies(attention.value)) return count;
  }
  return 1;
}

class AttentionBuilder {
 public:
  AttentionBuilder(const Attention& attention, const CpuModel& cpu)
      : attention_(attention),
        lanes_(LanesFor(attention, cpu.Lanes(kFloat32))),
        registers_(cpu.Tile(kFloat32)),
        vectors_(registers_.columns / cpu.Lanes(kFloat32)),
        sharing_(SharingHeads(attention)),
        columns_(IntValue(attention.columns.count())),
        keys_(attention.keys.count()) {}

  loop::Stmt Build() && {
    const Expr queries = attention_.rows.count();
    if (AsInt(queries)) {
      Tasks(queries);
    } else {
      code_.If(Eq(queries, 1), [&] { Tasks(1); }, [&] { Tasks(queries); });
    }
    return std::move(code_).Finish();
  }

 private:
  void Tasks(const Expr& queries) {
    const Expr rows = queries * sharing_;
    const int64_t known = AsInt(rows).value_or(registers_.rows);
    const bool are_few = AsInt(queries).value_or(INT64_MAX) <= kMostFixedQueries;
    const AttentionTile shape{
        .lanes = lanes_,
        .vectors = vectors_,
        .sharing = sharing_,
        .height = loop::CeilDivide(known, loop::CeilDivide(known, registers_.rows)),
        .prefetches = are_few};
    const Expr tiles = FloorDiv(attention_.batches.count(), sharing_) * CeilDiv(rows, shape.height);
    if (are_few && AsInt(tiles).value_or(INT64_MAX) <= kWantedTasks / 2)
      return TasksOfSpans(shape, rows, IntValue(tiles));
    code_.Parallel("task", tiles, [&](const Expr& task) {
      AttentionTile tile = Placed(shape, rows, task);
      tile.first_key = 0;
      tile.keys = keys_;
      tile.pitch = CeilDiv(keys_, lanes_) * lanes_;
      const AttentionTile::Result result = tile.Write(attention_, code_);
      code_.For("row", tile.rows, [&](const Expr& row) {
        Finish(tile, row, At(result.totals, row), result.sums, row * columns_);
      });
    });
  }

  void TasksOfSpans(const AttentionTile& shape, const Expr& rows, int64_t tiles) {
    const int64_t most_spans = kWantedTasks / tiles;
    const Expr length = Max(CeilDiv(keys_, most_spans * lanes_) * lanes_, kShortestSpan);
    const Expr spans = code_.Let("spans", FloorDiv(keys_ + length - 1, length));
    // A record is a row's sums, and then its largest score and its total.
    const int64_t record = columns_ + lanes_;
    const int64_t task_size = shape.height * record;
    const Buffer records = code_.Array("records", kFloat32, most_spans * tiles * task_size);

    code_.Parallel("task", spans * tiles, [&](const Expr& task) {
      AttentionTile tile = Placed(shape, rows, FloorMod(task, tiles));
      tile.first_key = code_.Let("first_key", FloorDiv(task, tiles) * length);
      tile.keys = code_.Let("keys", Min(keys_ - tile.first_key, length));
      tile.pitch = length;
      const AttentionTile::Result result = tile.Write(attention_, code_);
      code_.For("row", tile.rows, [&](const Expr& row) {
        const Expr start = task * task_size + row * record;
        ForEachColumn([&](const Expr& column) {
          code_.Store(records, start + column, At(result.sums, row * columns_ + column));
        });
        code_.Store(records, start + columns_, At(result.largest, row));
        code_.Store(records, start + columns_ + 1, At(result.totals, row));
      });
    });
    code_.For("tile", tiles, [&](const Expr& index) {
      const AttentionTile tile = Placed(shape, rows, index);
      code_.For("row", tile.rows, [&](const Expr& row) {
        Merge(tile, row, spans, [&](const Expr& span, const Expr& field) {
          return At(records, (span * tiles + index) * task_size + row * record + field);
        });
      });
    });
  }

  void Merge(const AttentionTile& tile, const Expr& row, const Expr& spans,
             absl::FunctionRef<Expr(const Expr& span, const Expr& field)> recorded) {
    const ops::Cell largest = code_.Local("largest", loop::Lowest(kFloat32));
    code_.For("span", spans, [&](const Expr& span) {
      code_.Set(largest, Larger(*largest, recorded(span, columns_)));
    });
    const ops::Cell total = code_.Local("total", Real(0));
    const Buffer sums = code_.Array("merged", kFloat32, columns_);
    ForEachColumn([&](const Expr& column) { code_.Store(sums, column, Real(0)); });
    code_.For("span", spans, [&](const Expr& span) {
      const Expr own = recorded(span, columns_);
      const Expr factor = code_.Let(
          "factor",
          Select(Eq(own, *largest), Real(1), Call(loop::Intrinsic::kExp, {own - *largest})));
      code_.Set(total, Fma(factor, recorded(span, columns_ + 1), *total));
      ForEachColumn([&](const Expr& column) {
        code_.Store(sums, column, Fma(factor, recorded(span, column), At(sums, column)));
      });
    });
    Finish(tile, row, *total, sums, 0);
  }

  AttentionTile Placed(AttentionTile tile, const Expr& rows, const Expr& index) {
    const Expr tiles = CeilDiv(rows, tile.height);
    tile.first_head = code_.Let("group", FloorDiv(index, tiles)) * sharing_;
    tile.first_row = code_.Let("tile", FloorMod(index, tiles)) * tile.height;
    tile.rows = code_.Let("rows", Min(rows - tile.first_row, tile.height));
    return tile;
  }

  void ForEachColumn(ops::LoopWriter::Body body) {
    code_.For("vector", columns_ / lanes_, [&](const Expr& vector) {
      code_.Lanes(lanes_, [&](const Expr& lane) { body(vector * lanes_ + lane); });
    });
  }

  void Finish(const AttentionTile& tile, const Expr& row, const Expr& total, const Buffer& sums,
              const Expr& start) {
    const Expr is_void = code_.Let("is_void", attention_.IsVoid(total));
    const Expr factor = code_.Let("factor", Real(1) / total);
    const Expr head = code_.Let("head", tile.HeadOf(row));
    const Expr query = code_.Let("query", tile.QueryOf(row));
    ForEachColumn([&](const Expr& column) {
      code_.Add(attention_.Finish(head, query, column,
                                  Select(is_void, Real(0), At(sums, start + column) * factor)));
    });
  }

  const Attention& attention_;
  const int64_t lanes_;
  const RegisterTile registers_;
  const int64_t vectors_;
  const int64_t sharing_;
  const int64_t columns_;
  const Expr keys_;
  ops::LoopWriter code_;
};

}  // namespace

loop::Stmt BuildAttention(const Attention& attention, const CpuModel& cpu, Knobs& knobs) {
  const Expr queries = attention.rows.count();
  // With as many keys as queries, few queries are no reason to mind how the keys are read.
  const bool may_be_few = AsInt(queries) ? IntValue(queries) <= kMostFixedQueries
                                         : !Equal(queries, attention.keys.count());
  if (!may_be_few || LanesFor(attention, kFewestLanes) < kFewestLanes ||
      std::max(IntValue(attention.depth.count()), IntValue(attention.columns.count())) >
          kMostFeatures)
    return BuildAttentionInBlocks(attention, cpu, knobs);
  loop::Stmt in_tiles = AttentionBuilder(attention, cpu).Build();
  if (AsInt(queries)) return in_tiles;
  return If(Le(queries, kMostOpenQueries), in_tiles, BuildAttentionInBlocks(attention, cpu, knobs));
}

}  // namespace tenon::backends
