#include "compiler/backends/cpu/strategies/attention_tile.h"

#include <algorithm>

#include "compiler/backends/cpu/primitives.h"
#include "compiler/backends/cpu/strategies/attention_weights.h"
#include "compiler/backends/cpu/strategies/blocking.h"
#include "compiler/loop/fold.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using loop::Buffer;
using loop::Expr;
using ops::At;

constexpr int64_t kLineFloats = kCacheLineBytes / sizeof(float);
constexpr int64_t kPrefetchedKeys = 24;

Expr Real(double value) { return loop::Constant(kFloat32, value); }

class TileWriter {
 public:
  TileWriter(const AttentionTile& tile, const Attention& attention, ops::LoopWriter& code)
      : tile_(tile),
        attention_(attention),
        code_(code),
        lanes_(tile.lanes),
        depth_(IntValue(attention.depth.count())),
        columns_(IntValue(attention.columns.count())),
        weights_(code.Array("weights", kFloat32, tile.pitch * tile_.height)),
        result_{code.Array("largest", kFloat32, tile_.height),
                code.Array("totals", kFloat32, tile_.height),
                code.Array("all_sums", kFloat32, tile_.height * columns_)} {}

  AttentionTile::Result Write() {
    MultiplyByKeys();
    code_.For("row", tile_.rows, [&](const Expr& row) { Weigh(row); });
    const int64_t width = tile_.vectors * lanes_;
    for (int64_t first = 0; first < columns_; first += width)
      AddValues(first, std::min(width, columns_ - first));
    return result_;
  }

 private:
  // A row that the tile lacks repeats the last.
  Expr Existing(const Expr& row) const { return Min(row, tile_.rows - 1); }

  Expr InRow(const Expr& expr, const Expr& head, const Expr& query) const {
    return attention_.rows.At(attention_.batches.At(expr, head), query);
  }

  // An element of the keys or the values.
  Expr Cached(const Expr& load, const AxisGroup& features, const Expr& key,
              const Expr& feature) const {
    return attention_.batches.At(
        attention_.keys.At(features.At(load, feature), tile_.first_key + key), tile_.first_head);
  }

  // Fetches some features of a later key or value.
  void PrefetchAfter(const Expr& load, const AxisGroup& features, const Expr& key, int64_t first,
                     int64_t count) {
    if (!tile_.prefetches) return;
    for (int64_t feature = first; feature < first + count; feature += kLineFloats) {
      const Expr element = Cached(load, features, key + kPrefetchedKeys, feature);
      code_.Add(Prefetch(element->buffer, element->operands));
    }
  }

  void MultiplyByKeys() {
    const Buffer queries = code_.Array("queries", kFloat32, tile_.height * depth_);
    code_.For("row", tile_.height, [&](const Expr& row) {
      const Expr head = code_.Let("head", tile_.HeadOf(Existing(row)));
      const Expr query = code_.Let("query", tile_.QueryOf(Existing(row)));
      code_.For("vector", depth_ / lanes_, [&](const Expr& vector) {
        code_.Lanes(lanes_, [&](const Expr& lane) {
          const Expr feature = vector * lanes_ + lane;
          code_.Store(queries, row * depth_ + feature,
                      InRow(attention_.depth.At(attention_.query, feature), head, query));
        });
      });
    });
    code_.For("block", CeilDiv(tile_.keys, lanes_), [&](const Expr& block) {
      const Buffer parts = code_.Array("parts", kFloat32, tile_.height * lanes_ * lanes_);
      code_.For("slot", lanes_, [&](const Expr& slot) {
        const Expr key = code_.Let("key", Min(block * lanes_ + slot, tile_.keys - 1));
        PrefetchAfter(attention_.key, attention_.depth, key, 0, depth_);
        code_.Unrolled("row", tile_.height, [&](const Expr& row) {
          code_.Lanes(lanes_, [&](const Expr& lane) {
            code_.Store(parts, (row * lanes_ + slot) * lanes_ + lane,
                        PartOfProduct(queries, row, key, lane));
          });
        });
      });
      code_.For("row", tile_.rows, [&](const Expr& row) {
        code_.Store(weights_, Ramp(row * tile_.pitch + block * lanes_, 1, lanes_),
                    Totals(parts, row * lanes_, lanes_));
      });
    });
  }

  // The terms that fall to one lane.
  Expr PartOfProduct(const Buffer& queries, const Expr& row, const Expr& key,
                     const Expr& lane) const {
    Expr sum;
    for (int64_t start = 0; start < depth_; start += lanes_) {
      const Expr a = At(queries, row * depth_ + start + lane);
      const Expr b = Cached(attention_.key, attention_.depth, key, start + lane);
      sum = sum ? Fma(a, b, sum) : a * b;
    }
    return sum;
  }

  // Adds up `count` vectors of `parts` from `first`, each into an equal share of the lanes.
  Expr Totals(const Buffer& parts, const Expr& first, int64_t count) const {
    if (count == 1) return At(parts, loop::Ramp(first * lanes_, 1, lanes_));
    const Expr a = Totals(parts, first, count / 2);
    const Expr b = Totals(parts, first + count / 2, count / 2);
    return Shuffle(a, b, [](int64_t lane) { return 2 * lane; }) +
           Shuffle(a, b, [](int64_t lane) { return 2 * lane + 1; });
  }

  // Turns a row's products into weights.
  void Weigh(const Expr& row) {
    const Expr head = code_.Let("head", tile_.HeadOf(row));
    const Expr query = code_.Let("query", tile_.QueryOf(row));
    const Expr start = code_.Let("start", row * tile_.pitch);
    const auto weight = [&](const Expr& key) { return At(weights_, start + key); };
    code_.Vectors("key", tile_.keys, [&](const Expr& key) {
      const Expr score =
          InRow(attention_.keys.At(attention_.score, tile_.first_key + key), head, query);
      code_.Store(weights_, start + key,
                  Substitute(score, {attention_.product}, {weight(key)}) * Real(attention_.scale));
    });
    const auto [largest, total] = WeighScores(weights_, start, tile_.keys, lanes_, 1, code_);
    code_.Store(result_.largest, row, largest);
    code_.Store(result_.totals, row, total);
  }

  void AddValues(int64_t first, int64_t width) {
    // Only constant indices keep these in registers.
    const Buffer sums = code_.Array("sums", kFloat32, tile_.height * width);
    const auto each_sum = [&](absl::FunctionRef<void(const Expr&, const Expr&)> body) {
      code_.Unrolled("row", tile_.height, [&](const Expr& row) {
        code_.Unrolled("vector", width / lanes_, [&](const Expr& vector) {
          code_.Lanes(lanes_, [&](const Expr& lane) { body(row, vector * lanes_ + lane); });
        });
      });
    };
    each_sum([&](const Expr& row, const Expr& column) {
      code_.Store(sums, row * width + column, Real(0));
    });
    code_.For("key", tile_.keys, [&](const Expr& key) {
      PrefetchAfter(attention_.value, attention_.columns, key, first, width);
      each_sum([&](const Expr& row, const Expr& column) {
        const Expr weight = At(weights_, Existing(row) * tile_.pitch + key);
        const Expr value = Cached(attention_.value, attention_.columns, key, first + column);
        const Expr place = row * width + column;
        code_.Store(sums, place, Fma(weight, value, At(sums, place)));
      });
    });
    each_sum([&](const Expr& row, const Expr& column) {
      code_.Store(result_.sums, row * columns_ + first + column, At(sums, row * width + column));
    });
  }

  const AttentionTile& tile_;
  const Attention& attention_;
  ops::LoopWriter& code_;
  const int64_t lanes_;
  const int64_t depth_;
  const int64_t columns_;
  const Buffer weights_;  // [row, pitch]
  const AttentionTile::Result result_;
};

}  // namespace

AttentionTile::Result AttentionTile::Write(const Attention& attention,
                                           ops::LoopWriter& code) const {
  return TileWriter(*this, attention, code).Write();
}

}  // namespace tenon::backends
