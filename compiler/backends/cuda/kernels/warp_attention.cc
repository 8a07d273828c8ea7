// A block has 64 queries, and each of its warps 16. The next tile of keys and values is copied
// while the warps work on the last. Halves are multiplied by mma. Float32 is multiplied by each
// lane, for the sums that mma would give it, so its weights go through shared memory.

#include "compiler/backends/cuda/kernels/warp_attention.h"

#include <algorithm>

#include "compiler/backends/cuda/kernels/online_softmax.h"
#include "compiler/backends/cuda/kernels/ptx.h"
#include "compiler/backends/cuda/kernels/sum_writer.h"
#include "compiler/backends/gpu/loops/launches.h"
#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/fold.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using loop::Buffer;
using loop::Expr;
using loop::Exprs;
using loop::kWarpLanes;
using loop::LoopKind;
using loop::Perform;
using loop::Seq;
using loop::Stmt;
using loop::Unrolled;

constexpr int64_t kWarps = 4;
constexpr int64_t kThreads = kWarps * kWarpLanes;
constexpr int64_t kBlockRows = kWarps * kWarpRows;
constexpr int64_t kMmaDepth = 16;
// Beyond this, the sums do not fit the registers.
constexpr int64_t kMaxWidth = 128;

class Builder {
 public:
  explicit Builder(const Attention& attention)
      : attention_(attention),
        lanes_(loop::kVectorBytes / attention.dtype.bytes()),
        depth_(loop::RoundUp(IntValue(attention.depth.count()), kMmaDepth)),
        columns_(loop::RoundUp(IntValue(attention.columns.count()), kMmaDepth)),
        tile_keys_(attention.dtype.is_half() && std::max(depth_, columns_) <= 64 ? 64 : 32),
        queries_(Tile("queries", kBlockRows, depth_)),
        keys_(Tile("keys", 2 * tile_keys_, depth_)),
        values_(Tile("values", 2 * tile_keys_, columns_)),
        weights_(Tile("weights", kBlockRows, tile_keys_)),
        patches_(SumWriter::SharedFor(kWarps)) {}

  std::vector<Buffer> shared() const {
    std::vector<Buffer> buffers = {queries_, keys_, values_, patches_};
    if (!attention_.dtype.is_half()) buffers.push_back(weights_);
    return buffers;
  }

  Stmt Build() const {
    const Expr down = CeilDiv(attention_.rows.count(), kBlockRows);
    return loop::ForAxis(0, attention_.batches.count() * down, [&](const Expr& block) {
      return ptx::AllocateAll(
          shared(), loop::ForAxis(loop::kFirstThreadAxis, kThreads, [&](const Expr& thread) {
            return Let("batch", FloorDiv(block, down), [&](const Expr& batch) {
              return Let("first_row", FloorMod(block, down) * kBlockRows,
                         [&](const Expr& first_row) { return Block(batch, first_row, thread); });
            });
          }));
    });
  }

 private:
  // Its lines are padded to start in different banks.
  Buffer Tile(const char* name, int64_t lines, int64_t width) const {
    return loop::MakeBuffer(name, attention_.dtype, {lines, width + lanes_}, "shared");
  }

  static Expr Run(const Buffer& tile, const Expr& line, const Expr& column, int64_t count) {
    return ptx::LoadRun(tile, line * tile->shape[1] + column, count);
  }

  // Starts to fill `lines` of a tile, from the operand's line `first`, with zeros past its ends.
  Stmt Copy(const Buffer& tile, const Expr& start, int64_t lines, const Expr& operand,
            const AxisGroup& down, const AxisGroup& across, const Expr& first,
            const Expr& thread) const {
    const Expr line_start = attention_.ranges.Simplify(operand->operands[0] - across.variables[0]);
    const bool is_dense = !Uses(line_start, across.variables[0]) &&
                          loop::IsMultiple(line_start, lanes_) &&
                          IntValue(across.count()) % lanes_ == 0;
    const int64_t run = is_dense ? lanes_ : 1;
    const int64_t runs = (IntValue(tile->shape[1]) - lanes_) / run;
    const auto copy = [&](const Expr& round) {
      const Expr number = round * kThreads + thread;
      const Expr line = FloorDiv(number, runs);
      const Expr column = FloorMod(number, runs) * run;
      const Expr exists = And(Lt(first + line, down.count()), Lt(column, across.count()));
      const Expr source = across.At(down.At(operand, Min(first + line, down.count() - 1)),
                                    Min(column, across.count() - run));
      return If(Lt(line, lines),
                is_dense ? Perform(loop::kCopyAsync, {Load(tile, {start + line, column}), source,
                                                      loop::kVectorBytes, exists})
                         : Store(tile, {start + line, column},
                                 IfThenElse(exists, source, Like(source, 0))));
    };
    return For("round", loop::CeilDivide(lines * runs, kThreads),
               is_dense ? LoopKind::kUnrolled : LoopKind::kSerial, copy);
  }

  Stmt Block(const Expr& batch, const Expr& first_row, const Expr& thread) const {
    const Attention& a = attention_;
    const Expr warp = FloorDiv(thread, kWarpLanes);
    const Expr lane = FloorMod(thread, kWarpLanes);
    const Expr own_row = warp * kWarpRows;
    const Expr tiles = CeilDiv(a.keys.count(), tile_keys_);
    const OnlineSoftmax softmax(a, tile_keys_, columns_, batch, first_row + own_row, lane);
    const auto slot = [&](const Expr& tile) { return FloorMod(tile, 2) * tile_keys_; };
    const auto fill = [&](const Expr& tile) {
      const Expr first = tile * tile_keys_;
      return Seq({If(Lt(tile, tiles), Seq({Copy(keys_, slot(tile), tile_keys_, a.key, a.keys,
                                                a.depth, first, thread),
                                           Copy(values_, slot(tile), tile_keys_, a.value, a.keys,
                                                a.columns, first, thread)})),
                  Perform(loop::kCommitCopies)});
    };
    const Stmt await = Seq({Perform(loop::kAwaitCopies, {0}), Perform(loop::kBarrier)});
    const Stmt steps = For("tile", tiles, LoopKind::kSerial, [&](const Expr& tile) {
      const Lines lines{own_row, slot(tile), lane};
      const bool is_half = a.dtype.is_half();
      return Seq({await, fill(tile + 1), ptx::Fill(softmax.scores(), 0),
                  is_half ? ScoreByMma(softmax, lines) : ScoreByLanes(softmax, lines),
                  softmax.Weigh(tile * tile_keys_), softmax.ShrinkSums(),
                  is_half ? AddByMma(softmax, lines) : AddByLanes(softmax, lines)});
    });
    // The last wait frees the tiles, for a block that has several jobs.
    const Stmt all =
        Seq({Copy(queries_, 0, kBlockRows, a.query, a.rows, a.depth, first_row, thread), fill(0),
             steps, await});
    return Substitute(softmax.Around(all, patches_, warp), a.batches.variables,
                      Unflatten(batch, a.batches.extents));
  }

  // Where a warp's queries and the current keys start in their tiles.
  struct Lines {
    Expr query;
    Expr key;
    Expr lane;
  };

  // Adds the products of 16 rows with 16 columns. `right` has two words for each 8 of those.
  Stmt Mma(const Buffer& sums, const Expr& block, const Buffer& left, const Expr& first_word,
           const Buffer& right) const {
    return Unrolled("half", 2, [&](const Expr& half) {
      const Expr first = block * 8 + half * 4;
      Exprs operands;
      for (int i = 0; i < 4; ++i) operands.push_back(Load(left, {first_word + i}));
      for (int i = 0; i < 2; ++i) operands.push_back(Load(right, {half * 2 + i}));
      for (int i = 0; i < 4; ++i) operands.push_back(Load(sums, {first + i}));
      const char* name = attention_.dtype == kFloat16 ? loop::kMmaFloat16 : loop::kMmaBFloat16;
      return ptx::StoreRun(sums, first, loop::PrimitiveCall(name, kFloat32.WithLanes(4), operands));
    });
  }

  static Stmt LoadMatrices(const Buffer& words, const Buffer& tile, const Expr& line,
                           const Expr& column, bool transposes) {
    return ptx::StoreRun(words, 0,
                         loop::PrimitiveCall(loop::kLoadMatrices, kUInt32.WithLanes(4),
                                             {Load(tile, {line, column}), loop::Bool(transposes)}));
  }

  Stmt ScoreByMma(const OnlineSoftmax& softmax, const Lines& at) const {
    const Buffer left = ptx::Registers("left", kUInt32, 4);
    const Buffer right = ptx::Registers("right", kUInt32, 4);
    const Expr upper = FloorDiv(at.lane, 16) * 8;
    const Stmt steps = Unrolled("k", depth_ / kMmaDepth, [&](const Expr& k) {
      const Stmt blocks = Unrolled("block", tile_keys_ / 16, [&](const Expr& block) {
        return Seq({LoadMatrices(right, keys_, at.key + block * 16 + upper + FloorMod(at.lane, 8),
                                 k * kMmaDepth + FloorMod(FloorDiv(at.lane, 8), 2) * 8, false),
                    Mma(softmax.scores(), block, left, 0, right)});
      });
      return Seq({LoadMatrices(left, queries_, at.query + FloorMod(at.lane, 16),
                               k * kMmaDepth + upper, false),
                  blocks});
    });
    return ptx::AllocateAll({left, right}, steps);
  }

  Stmt AddByMma(const OnlineSoftmax& softmax, const Lines& at) const {
    const Buffer right = ptx::Registers("right", kUInt32, 4);
    const Stmt steps = Unrolled("k", tile_keys_ / kMmaDepth, [&](const Expr& k) {
      return Unrolled("block", columns_ / 16, [&](const Expr& block) {
        return Seq({LoadMatrices(right, values_, at.key + k * kMmaDepth + FloorMod(at.lane, 16),
                                 block * 16 + FloorDiv(at.lane, 16) * 8, true),
                    Mma(softmax.sums(), block, softmax.words(), k * 4, right)});
      });
    });
    return Seq({softmax.PackWords(), Allocate(right, steps)});
  }

  // Adds to each of a lane's sums the product of its row of `rows` with its column of a right
  // operand. `fetch` puts four of the depth of a pair of columns in a buffer, where `index` says.
  static Stmt MultiplyByLanes(
      const Buffer& sums, const Buffer& rows, int64_t depth, const Lines& at,
      absl::FunctionRef<Stmt(const Buffer& right, const Expr& k, const Expr& column)> fetch,
      absl::FunctionRef<Expr(const Expr& k, const Expr& column)> index) {
    const Buffer left = ptx::Registers("left", kFloat32, 8);
    const Buffer right = ptx::Registers("right", kFloat32, 8);
    const Stmt steps = For("step", depth / 4, LoopKind::kSerial, [&](const Expr& step) {
      const Stmt fetch_left = Unrolled("row", 2, [&](const Expr& row) {
        return ptx::StoreRun(left, row * 4,
                             Run(rows, at.query + FloorDiv(at.lane, 4) + row * 8, step * 4, 4));
      });
      return Seq(
          {fetch_left, Unrolled("block", IntValue(sums->shape[0]) / 4, [&](const Expr& block) {
             return Seq({fetch(right, step * 4, block * 8 + FloorMod(at.lane, 4) * 2),
                         Unrolled("term", 16, [&](const Expr& term) {
                           const Exprs of = Unflatten(term, {4, 2, 2});  // k, row, column
                           const Expr own = block * 4 + of[1] * 2 + of[2];
                           return Store(sums, {own},
                                        Fma(Load(left, {of[1] * 4 + of[0]}),
                                            Load(right, {index(of[0], of[2])}), Load(sums, {own})));
                         })});
           })});
    });
    return ptx::AllocateAll({left, right}, steps);
  }

  Stmt ScoreByLanes(const OnlineSoftmax& softmax, const Lines& at) const {
    const auto fetch = [&](const Buffer& right, const Expr& k, const Expr& key) {
      return Unrolled("key", 2, [&](const Expr& i) {
        return ptx::StoreRun(right, i * 4, Run(keys_, at.key + key + i, k, 4));
      });
    };
    return MultiplyByLanes(softmax.scores(), queries_, depth_, at, fetch,
                           [](const Expr& k, const Expr& key) { return key * 4 + k; });
  }

  Stmt AddByLanes(const OnlineSoftmax& softmax, const Lines& at) const {
    const Stmt share = Unrolled("pair", tile_keys_ / 4, [&](const Expr& pair) {
      const Expr row = at.query + FloorDiv(at.lane, 4) + FloorMod(pair, 2) * 8;
      const Expr key = FloorDiv(pair, 2) * 8 + FloorMod(at.lane, 4) * 2;
      return ptx::StoreRun(weights_, row * weights_->shape[1] + key,
                           ptx::LoadRun(softmax.scores(), pair * 2, 2));
    });
    const auto fetch = [&](const Buffer& right, const Expr& key, const Expr& column) {
      return Unrolled("key", 4, [&](const Expr& i) {
        return ptx::StoreRun(right, i * 2, Run(values_, at.key + key + i, column, 2));
      });
    };
    return Seq(
        {share, ptx::SyncWarp(),
         MultiplyByLanes(softmax.sums(), weights_, tile_keys_, at, fetch,
                         [](const Expr& key, const Expr& column) { return key * 2 + column; })});
  }

  const Attention& attention_;
  const int64_t lanes_;  // The elements in 16 bytes.
  const int64_t depth_;  // Padded, as the next is.
  const int64_t columns_;
  const int64_t tile_keys_;
  const Buffer queries_;
  const Buffer keys_;
  const Buffer values_;
  const Buffer weights_;
  const Buffer patches_;
};

}  // namespace

bool SuitsWarps(const Attention& attention, const GpuModel& gpu) {
  const int64_t columns = IntValue(attention.columns.count());
  if (columns % SumWriter::kColumnUnit != 0 ||
      std::max(IntValue(attention.depth.count()), columns) > kMaxWidth)
    return false;
  // Without tensor cores, a warp takes as long for one query as for 16.
  constexpr int64_t kFewKeys = 256;
  if (!attention.dtype.is_half() && Estimate(attention.rows.count()) < kWarpRows &&
      Estimate(attention.keys.count()) > kFewKeys)
    return false;
  int64_t bytes = 0;
  for (const Buffer& buffer : Builder(attention).shared()) bytes += loop::PaddedBytes(buffer);
  return bytes <= gpu.shared_bytes;
}

Stmt BuildWarpAttention(const Attention& attention) { return Builder(attention).Build(); }

}  // namespace tenon::backends
