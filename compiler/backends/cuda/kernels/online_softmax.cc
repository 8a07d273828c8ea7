#include "compiler/backends/cuda/kernels/online_softmax.h"

#include <numbers>
#include <utility>

#include "compiler/backends/cuda/kernels/ptx.h"
#include "compiler/backends/cuda/kernels/sum_writer.h"
#include "compiler/backends/gpu/loops/primitives.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using loop::BinaryOp;
using loop::Buffer;
using loop::Expr;
using loop::Exprs;
using loop::Seq;
using loop::Stmt;
using loop::Unrolled;

Expr Float(double value) { return loop::Constant(kFloat32, value); }

// A lane's elements of one of its rows, combined as a tree so that few steps wait for each other.
Expr OverOwn(BinaryOp op, const Buffer& tile, int64_t row) {
  Exprs terms;
  for (int64_t first = 2 * row; first < IntValue(tile->shape[0]); first += 4)
    terms.insert(terms.end(), {Load(tile, {first}), Load(tile, {first + 1})});
  for (size_t next = 0; next + 1 < terms.size(); next += 2)
    terms.push_back(Binary(op, terms[next], terms[next + 1]));
  return terms.back();
}

// Combines a value over the four lanes of a row.
Expr OverLanes(BinaryOp op, Expr value) {
  for (const int mask : {1, 2})
    value = Binary(op, value, loop::PrimitiveCall(loop::kShuffleXor, kFloat32, {value, mask}));
  return value;
}

}  // namespace

OnlineSoftmax::OnlineSoftmax(const Attention& attention, int64_t tile_keys, int64_t columns,
                             Expr batch, Expr first_row, Expr lane)
    : attention_(attention),
      tile_keys_(tile_keys),
      batch_(std::move(batch)),
      first_row_(std::move(first_row)),
      lane_(std::move(lane)),
      scores_(ptx::Registers("scores", kFloat32, tile_keys / 2)),
      words_(ptx::Registers("words", kUInt32, tile_keys / 4)),
      sums_(ptx::Registers("sums", kFloat32, columns / 2)),
      peaks_(ptx::Registers("peaks", kFloat32, 2)),
      totals_(ptx::Registers("totals", kFloat32, 2)),
      factors_(ptx::Registers("factors", kFloat32, 2)) {}

Stmt OnlineSoftmax::Around(const Stmt& tiles, const Buffer& patches, const Expr& warp) const {
  const SumWriter writer(patches,
                         {.sums = sums_,
                          .columns = 2 * IntValue(sums_->shape[0]),
                          .bands = {first_row_},
                          .first_column = 0,
                          .warp = warp,
                          .lane = lane_},
                         attention_.rows.count(), IntValue(attention_.columns.count()),
                         [&](const Expr& row, const Expr& column, const Expr& sum) {
                           return attention_.Finish(batch_, row, column, sum);
                         });
  const Stmt start = Seq({ptx::Fill(sums_, 0), ptx::Fill(totals_, 0),
                          ptx::Fill(peaks_, -std::numeric_limits<double>::infinity())});
  return ptx::AllocateAll({scores_, words_, sums_, peaks_, totals_, factors_},
                          writer.After(Seq({start, tiles, Normalize()})));
}

// Rows and keys past the end read the mask at the end.
Stmt OnlineSoftmax::Score(const Expr& first_key) const {
  const Expr keys = attention_.keys.count();
  const int64_t run = AsInt(FloorMod(keys, 2)) == 0 ? 2 : 1;
  const auto for_each = [&](absl::FunctionRef<Expr(const Expr&, const Expr&, const Expr&)> value) {
    return Unrolled("pair", tile_keys_ / 4, [&](const Expr& pair) {
      return For("key", 2, loop::LoopKind::kVectorized, [&](const Expr& own) {
        const Expr row = first_row_ + FloorDiv(lane_, 4) + FloorMod(pair, 2) * 8;
        const Expr key = first_key + FloorDiv(pair, 2) * 8 + FloorMod(lane_, 4) * 2 + own;
        return Store(scores_, {pair * 2 + own}, value(Load(scores_, {pair * 2 + own}), row, key));
      });
    });
  };
  const Stmt scored = for_each([&](const Expr& product, const Expr& row, const Expr& key) {
    const Expr inside = Min(FloorDiv(key, run), FloorDiv(keys, run) - 1) * run + FloorMod(key, run);
    const Expr score = attention_.batches.At(attention_.score, batch_);
    return Substitute(
        score, {attention_.product, attention_.rows.variables[0], attention_.keys.variables[0]},
        {product, Min(row, attention_.rows.count() - 1), inside});
  });
  const Stmt cut = for_each([&](const Expr& score, const Expr& /*row*/, const Expr& key) {
    return Select(Lt(key, keys), score, loop::Lowest(kFloat32));
  });
  return Seq({attention_.score.Is(attention_.product) ? nullptr : scored,
              AsInt(FloorMod(keys, tile_keys_)) == 0 ? nullptr
                                                     : If(Lt(keys, first_key + tile_keys_), cut)});
}

Stmt OnlineSoftmax::WeighRow(int64_t row) const {
  const Expr old = Load(peaks_, {row});
  const Expr own = OverLanes(BinaryOp::kMax, OverOwn(BinaryOp::kMax, scores_, row));
  return Let("peak", Max(old, own), [&](const Expr& peak) {
    return Let(
        "shift", Select(Eq(peak, loop::Lowest(kFloat32)), Float(0), peak), [&](const Expr& shift) {
          // The difference comes first, since it is exact at the peak however large that is.
          const auto weight = [&](const Expr& score) {
            return ptx::Exp2((score - shift) * Float(attention_.scale * std::numbers::log2e));
          };
          const Stmt weights = Unrolled("key", tile_keys_ / 4, [&](const Expr& key) {
            const Expr index = FloorDiv(key, 2) * 4 + 2 * row + FloorMod(key, 2);
            return Store(scores_, {index}, weight(Load(scores_, {index})));
          });
          return Seq({Store(factors_, {row}, weight(old)), Store(peaks_, {row}, peak), weights,
                      Store(totals_, {row},
                            Load(totals_, {row}) * Load(factors_, {row}) +
                                OverOwn(BinaryOp::kAdd, scores_, row))});
        });
  });
}

Stmt OnlineSoftmax::Weigh(const Expr& first_key) const {
  return Seq({Score(first_key), WeighRow(0), WeighRow(1)});
}

Stmt OnlineSoftmax::ShrinkSums() const {
  return Unrolled("i", IntValue(sums_->shape[0]), [&](const Expr& i) {
    return Store(sums_, {i}, Load(sums_, {i}) * Load(factors_, {FloorMod(FloorDiv(i, 2), 2)}));
  });
}

Stmt OnlineSoftmax::PackWords() const {
  return Unrolled("word", tile_keys_ / 4, [&](const Expr& word) {
    return Store(
        words_, {word},
        ptx::Pack(attention_.dtype, Load(scores_, {word * 2}), Load(scores_, {word * 2 + 1})));
  });
}

Stmt OnlineSoftmax::Normalize() const {
  using Masked = Attention::Masked;
  return Unrolled("row", 2, [&](const Expr& row) {
    return Let("total", OverLanes(BinaryOp::kAdd, Load(totals_, {row})), [&](const Expr& total) {
      Expr is_zero = Eq(attention_.keys.count(), 0);
      if (attention_.masked == Masked::kZeroIfMasked) is_zero = Eq(total, Float(0));
      if (attention_.masked == Masked::kZeroIfNan) is_zero = Not(Lt(Float(0), total));
      return Let("factor", Float(1) / total, [&](const Expr& factor) {
        return Unrolled("column", IntValue(sums_->shape[0]) / 2, [&](const Expr& column) {
          const Expr index = FloorDiv(column, 2) * 4 + row * 2 + FloorMod(column, 2);
          return Store(sums_, {index}, Select(is_zero, Float(0), Load(sums_, {index}) * factor));
        });
      });
    });
  });
}

}  // namespace tenon::backends
