// The loop nest, from the outside in:
//
//   parallel task              a tile of rows: queries of the heads that share their keys
//     for each vector's worth of keys, and each row
//       multiply along the depth, and add up each key's lanes, so that a lane has each key
//     for each row: the scores, their largest, and the weights
//     for each key:   sums[row, vector] += weight[row] * value[vector]
//
// So a head of the cache is read once for a tile, and nothing is packed or repeated.

#include "compiler/backends/cpu/strategies/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "compiler/backends/cpu/primitives.h"
#include "compiler/backends/cpu/strategies/blocking.h"
#include "compiler/loop/fold.h"
#include "compiler/loop/walk.h"
#include "compiler/ops/loop_writer.h"

namespace tenon::backends {
namespace {

using loop::Buffer;
using loop::Expr;
using loop::Exprs;
using ops::At;

constexpr int64_t kFewestLanes = 4;
constexpr int64_t kMostFeatures = 512;
constexpr int64_t kMostFixedQueries = 8;
constexpr int64_t kPrefetchedKeys = 16;

Expr Real(double value) { return loop::Constant(kFloat32, value); }

// It ignores a NaN, which reaches the sum of the weights in any case.
Expr Larger(const Expr& a, const Expr& b) { return Select(Lt(a, b), b, a); }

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
        tile_(cpu.Tile(kFloat32)),
        vectors_(tile_.columns / cpu.Lanes(kFloat32)),
        sharing_(SharingHeads(attention)),
        depth_(IntValue(attention.depth.count())),
        columns_(IntValue(attention.columns.count())),
        keys_(attention.keys.count()),
        pitch_(CeilDiv(keys_, lanes_) * lanes_) {}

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
  struct Tile {
    int64_t height;
    Expr first_head;  // As a position in the batch.
    Expr first_row;
    Expr count;       // Of its rows. Any beyond these have weights of 0.
    bool prefetches;  // Whether the cache comes from memory, and not from an earlier tile.
    Buffer weights;   // [height, pitch]
    Buffer totals;    // Of each row's weights.
  };

  Expr HeadOf(const Tile& tile, const Expr& row) const {
    return tile.first_head + FloorMod(tile.first_row + row, sharing_);
  }
  Expr QueryOf(const Tile& tile, const Expr& row) const {
    return FloorDiv(tile.first_row + row, sharing_);
  }
  Expr InRow(const Expr& expr, const Expr& head, const Expr& query) const {
    return attention_.rows.At(attention_.batches.At(expr, head), query);
  }
  // An element of the keys or the values.
  Expr Cached(const Expr& load, const AxisGroup& features, const Tile& tile, const Expr& key,
              const Expr& feature) const {
    return attention_.batches.At(attention_.keys.At(features.At(load, feature), key),
                                 tile.first_head);
  }

  void PrefetchKey(const Expr& load, const AxisGroup& features, const Tile& tile, const Expr& key) {
    if (!tile.prefetches) return;
    for (int64_t feature = 0; feature < IntValue(features.count());
         feature += kCacheLineBytes / 4) {
      const Expr element = Cached(load, features, tile, key, feature);
      code_.Add(Prefetch(element->buffer, element->operands));
    }
  }

  void Tasks(const Expr& queries) {
    const Expr rows = queries * sharing_;
    const int64_t known = AsInt(rows).value_or(tile_.rows);
    const int64_t height = loop::CeilDivide(known, loop::CeilDivide(known, tile_.rows));
    const Expr tiles = CeilDiv(rows, height);
    const Expr groups = FloorDiv(attention_.batches.count(), sharing_);
    code_.Parallel("task", groups * tiles, [&](const Expr& task) {
      Tile tile{.height = height, .prefetches = AsInt(rows).has_value()};
      tile.first_head = code_.Let("group", FloorDiv(task, tiles)) * sharing_;
      tile.first_row = code_.Let("tile", FloorMod(task, tiles)) * height;
      tile.count = code_.Let("count", Min(rows - tile.first_row, height));
      tile.weights = code_.Array("weights", kFloat32, pitch_ * height);
      tile.totals = code_.Array("totals", kFloat32, height);
      MultiplyByKeys(tile);
      code_.For("row", tile.count, [&](const Expr& row) { Weigh(tile, row); });
      code_.For("spare", (height - tile.count) * pitch_, [&](const Expr& spare) {
        code_.Store(tile.weights, tile.count * pitch_ + spare, Real(0));
      });
      const int64_t width = vectors_ * lanes_;
      for (int64_t first = 0; first < columns_; first += width)
        AddValues(tile, first, std::min(width, columns_ - first));
    });
  }

  void MultiplyByKeys(const Tile& tile) {
    const Buffer queries = code_.Array("queries", kFloat32, tile.height * depth_);
    code_.For("row", tile.count, [&](const Expr& row) {
      const Expr head = code_.Let("head", HeadOf(tile, row));
      const Expr query = code_.Let("query", QueryOf(tile, row));
      code_.For("vector", depth_ / lanes_, [&](const Expr& vector) {
        code_.Lanes(lanes_, [&](const Expr& lane) {
          const Expr feature = vector * lanes_ + lane;
          code_.Store(queries, row * depth_ + feature,
                      InRow(attention_.depth.At(attention_.query, feature), head, query));
        });
      });
    });
    code_.For("block", CeilDiv(keys_, lanes_), [&](const Expr& block) {
      const Expr first = block * lanes_;
      code_.For("ahead", lanes_, [&](const Expr& ahead) {
        PrefetchKey(attention_.key, attention_.depth, tile, first + kPrefetchedKeys + ahead);
      });
      code_.For("row", tile.count, [&](const Expr& row) {
        const Buffer parts = code_.Array("parts", kFloat32, lanes_ * lanes_);
        code_.Unrolled("key", lanes_, [&](const Expr& slot) {
          const Expr key = code_.Let("key", Min(first + slot, keys_ - 1));
          code_.Lanes(lanes_, [&](const Expr& lane) {
            Expr sum;
            for (int64_t start = 0; start < depth_; start += lanes_) {
              const Expr a = At(queries, row * depth_ + start + lane);
              const Expr b = Cached(attention_.key, attention_.depth, tile, key, start + lane);
              sum = sum ? Fma(a, b, sum) : a * b;
            }
            code_.Store(parts, slot * lanes_ + lane, sum);
          });
        });
        code_.Store(tile.weights, Ramp(row * pitch_ + first, 1, lanes_), Totals(parts, 0, lanes_));
      });
    });
  }

  // Adds up `count` vectors of `parts` from `first`, each into an equal share of the lanes.
  Expr Totals(const Buffer& parts, int64_t first, int64_t count) const {
    if (count == 1) return At(parts, loop::Ramp(first * lanes_, 1, lanes_));
    return AddPairs(Totals(parts, first, count / 2), Totals(parts, first + count / 2, count / 2));
  }

  // Turns a row's products into weights, which are yet to be divided by their total.
  void Weigh(const Tile& tile, const Expr& row) {
    const Expr head = code_.Let("head", HeadOf(tile, row));
    const Expr query = code_.Let("query", QueryOf(tile, row));
    const Expr start = code_.Let("start", row * pitch_);
    const auto weight = [&](const Expr& key) { return At(tile.weights, start + key); };
    code_.Vectors("key", keys_, [&](const Expr& key) {
      const Expr score = InRow(attention_.keys.At(attention_.score, key), head, query);
      code_.Store(tile.weights, start + key,
                  Substitute(score, {attention_.product}, {weight(key)}) * Real(attention_.scale));
    });
    code_.For("spare", pitch_ - keys_, [&](const Expr& spare) {
      code_.Store(tile.weights, start + keys_ + spare, loop::Lowest(kFloat32));
    });

    const Buffer lanes = code_.Array("lanes", kFloat32, lanes_);
    const auto fold = [&](const Expr& initial, Expr (*combine)(const Expr&, const Expr&),
                          absl::FunctionRef<Expr(const Expr& key)> term) {
      code_.Lanes(lanes_, [&](const Expr& lane) { code_.Store(lanes, lane, initial); });
      code_.For("block", CeilDiv(keys_, lanes_), [&](const Expr& block) {
        code_.Lanes(lanes_, [&](const Expr& lane) {
          const Expr value = term(block * lanes_ + lane);
          code_.Store(lanes, lane, combine(At(lanes, lane), value));
        });
      });
      return code_.Fold(lanes, combine);
    };
    Expr largest = fold(loop::Lowest(kFloat32), Larger, weight);
    if (attention_.masked == Attention::Masked::kZeroIfMasked)
      largest = code_.Let("shift", Select(Eq(largest, loop::Lowest(kFloat32)), Real(0), largest));
    const Expr total = fold(Real(0), loop::operator+, [&](const Expr& key) {
      code_.Store(tile.weights, start + key, Call(loop::Intrinsic::kExp, {weight(key) - largest}));
      return weight(key);
    });
    code_.Store(tile.totals, row, total);
  }

  // A total is 1 or more, unless every key is masked or there is none.
  Expr Normalized(const Expr& sum, const Expr& total) const {
    const bool zeroes_nan = attention_.masked == Attention::Masked::kZeroIfNan;
    const Expr is_void = zeroes_nan ? Not(Lt(Real(0), total)) : Eq(total, Real(0));
    return Select(is_void, Real(0), sum * (Real(1) / total));
  }

  void AddValues(const Tile& tile, int64_t first, int64_t width) {
    const auto each_sum = [&](absl::FunctionRef<void(const Expr&, const Expr&)> body) {
      code_.Unrolled("row", tile.height, [&](const Expr& row) {
        code_.Unrolled("vector", width / lanes_, [&](const Expr& vector) {
          code_.Lanes(lanes_, [&](const Expr& lane) { body(row, vector * lanes_ + lane); });
        });
      });
    };
    const Buffer sums = code_.Array("sums", kFloat32, tile.height * width);
    each_sum([&](const Expr& row, const Expr& column) {
      code_.Store(sums, row * width + column, Real(0));
    });
    code_.For("key", keys_, [&](const Expr& key) {
      if (first == 0)
        PrefetchKey(attention_.value, attention_.columns, tile, key + kPrefetchedKeys);
      each_sum([&](const Expr& row, const Expr& column) {
        const Expr place = row * width + column;
        const Expr value = Cached(attention_.value, attention_.columns, tile, key, first + column);
        code_.Store(sums, place, Fma(At(tile.weights, row * pitch_ + key), value, At(sums, place)));
      });
    });

    // Only constant indices keep `sums` in registers, so the loop over the rows reads a copy.
    const Buffer copy = code_.Array("finished", kFloat32, tile.height * width);
    each_sum([&](const Expr& row, const Expr& column) {
      code_.Store(copy, row * width + column, At(sums, row * width + column));
    });
    code_.For("row", tile.count, [&](const Expr& row) {
      const Expr head = code_.Let("head", HeadOf(tile, row));
      const Expr query = code_.Let("query", QueryOf(tile, row));
      code_.Unrolled("vector", width / lanes_, [&](const Expr& vector) {
        code_.Lanes(lanes_, [&](const Expr& lane) {
          const Expr column = vector * lanes_ + lane;
          code_.Add(
              attention_.Finish(head, query, first + column,
                                Normalized(At(copy, row * width + column), At(tile.totals, row))));
        });
      });
    });
  }

  const Attention& attention_;
  const int64_t lanes_;
  const RegisterTile tile_;
  const int64_t vectors_;
  const int64_t sharing_;
  const int64_t depth_;
  const int64_t columns_;
  const Expr keys_;
  const Expr pitch_;  // The keys, in whole vectors.
  ops::LoopWriter code_;
};

}  // namespace

bool AttendsInPlace(const Attention& attention, const graph::Node& keys) {
  const bool is_cache = keys.Calls(graph::Builtin::kAppend) || keys.Calls(graph::Role::kWriteRows);
  const bool has_few_queries = AsInt(attention.rows.count()).value_or(1) <= kMostFixedQueries;
  return (is_cache || (keys.Is<graph::Variable>() && has_few_queries)) &&
         attention.dtype == kFloat32 && LanesFor(attention, kFewestLanes) == kFewestLanes &&
         std::max(IntValue(attention.depth.count()), IntValue(attention.columns.count())) <=
             kMostFeatures;
}

loop::Stmt BuildAttention(const Attention& attention, const CpuModel& cpu) {
  return AttentionBuilder(attention, cpu).Build();
}

}  // namespace tenon::backends
