#include "compiler/ops/coarse.h"

#include <utility>

#include "base/status.h"
#include "compiler/ops/loop_writer.h"
#include "compiler/ops/quantization.h"
#include "compiler/ops/registry.h"

namespace tenon::ops {
namespace {

using graph::ComputeQuery;
using graph::Fusion;
using graph::SymbolicType;
using graph::TypeQuery;
using loop::BinaryOp;
using loop::Buffer;
using loop::Expr;
using loop::Exprs;

constexpr double kLargestByte = 127;

Expr Word(int64_t value) { return loop::IntConstant(kInt32, value); }

Expr ShiftLeft(const Expr& word, const Expr& bits) {
  return Binary(BinaryOp::kShiftLeft, word, Cast(kInt32, bits));
}

Expr ShiftRight(const Expr& word, const Expr& bits) {
  return Binary(BinaryOp::kShiftRight, word, Cast(kInt32, bits));
}

// As integers, magnitudes are in the same order, with NaN above them all.
Expr MagnitudeOf(const Expr& value) { return And(Reinterpret(kInt32, value), Word(INT32_MAX)); }

// The floor keeps the scale's inverse finite.
Expr ScaleFor(const Expr& largest_magnitude) {
  const Expr least = MagnitudeOf(loop::Constant(kFloat32, 0x1p-100));
  const Expr largest = Reinterpret(kFloat32, Max(largest_magnitude, least));
  return largest * Like(largest, 1 / kLargestByte);
}

absl::StatusOr<SymbolicType> InferCoarsen(const TypeQuery& query) {
  const SymbolicType& x = query.arguments[0];
  const int64_t size = query.attributes.Int("block_size");
  if (!x.dtype.is_float() || x.rank() == 0) return InputError("it takes floats with an axis");
  if (size < 1 || size > loop::kMaxExtent) return InputError("block_size must be from 1 to 2^40");
  return x;
}

loop::Stmt Coarsen(const ComputeQuery& query, const Buffer& result) {
  const int64_t size = query.attributes.Int("block_size");
  const Lines rows(query.shape, std::ssize(query.shape) - 1);
  const Expr blocks = CeilDiv(rows.length, size);
  LoopWriter code;
  code.Parallel("block", rows.count() * blocks, [&](const Expr& block) {
    const Expr first = code.Let("first", FloorMod(block, blocks) * size);
    const Expr start = code.Let("start", rows.Position(FloorDiv(block, blocks), first));
    const Expr count = Min(rows.length - first, size);
    const auto x = [&](const Expr& i) { return Cast(kFloat32, query.arguments[0]({start + i})); };
    const Cell largest = code.Local("largest", Word(0));
    code.For("i", count,
             [&](const Expr& i) { code.Set(largest, Max(*largest, MagnitudeOf(x(i)))); });
    const Expr scale = code.Let("scale", ScaleFor(*largest));
    code.For("i", count, [&](const Expr& i) {
      const Expr steps = Call(loop::Intrinsic::kRound, {x(i) * (Like(scale, 1) / scale)});
      code.Store(result, start + i, Cast(query.dtype, steps * scale));
    });
  });
  return std::move(code).Finish();
}

absl::StatusOr<SymbolicType> InferRows(const TypeQuery& query) {
  const auto layout = CoarseLayout::Of(query.attributes);
  Exprs shape = query.arguments[0].shape;
  shape.back() = FloorDiv(shape.back(), layout.block_size);
  shape.emplace_back(layout.words() + 2);
  return SymbolicType{kInt32, shape};
}

loop::Stmt PackRows(const ComputeQuery& query, const Buffer& result) {
  const auto layout = CoarseLayout::Of(query.attributes);
  const int64_t words = layout.words();
  LoopWriter code;
  const Expr blocks = loop::Product({query.shape.begin(), query.shape.end() - 1});
  code.Parallel("block", blocks, [&](const Expr& block) {
    const auto x = [&](const Expr& word, int64_t byte) {
      return query.arguments[0]({block * layout.block_size + byte * words + word});
    };
    const Expr start = block * (words + 2);
    const Buffer lanes = code.Array("lanes", kInt32, words);
    code.Lanes(words, [&](const Expr& word) {
      const auto at = [&](int64_t byte) { return MagnitudeOf(x(word, byte)); };
      code.Store(lanes, word, Max(Max(at(0), at(1)), Max(at(2), at(3))));
    });
    const Expr scale = code.Let("scale", ScaleFor(code.Fold(lanes, loop::Max)));
    const Expr inverse = code.Let("inverse", Like(scale, 1) / scale);
    code.Lanes(words, [&](const Expr& word) {
      const Expr shifter = Like(scale, kRoundingShifter);
      Expr bytes = Word(0);
      Expr sum = Word(0);
      for (int64_t byte = 0; byte < 4; ++byte) {
        const Expr rounded =
            Reinterpret(kInt32, x(word, byte) * inverse + shifter) - Reinterpret(kInt32, shifter);
        bytes = Or(bytes, ShiftLeft(And(rounded, Word(255)), 8 * byte));
        sum = sum + rounded;
      }
      code.Store(result, start + word, bytes);
      code.Store(lanes, word, sum);
    });
    const Expr sum = code.Fold(lanes, loop::operator+);
    code.Store(result, start + words, Reinterpret(kInt32, scale));
    code.Store(result, start + words + 1,
               layout.has_offsets() ? Reinterpret(kInt32, Cast(kFloat32, sum) * scale)
                                    : sum * Word(-layout.zero));
  });
  return std::move(code).Finish();
}

// Of the codes, [depth, columns], and of their scales and zero points, [blocks, columns].
absl::StatusOr<SymbolicType> InferPanels(const TypeQuery& query) {
  const Exprs& scales = query.arguments[1].shape;
  const int64_t width = query.attributes.Int("width");
  return SymbolicType{
      kInt32,
      {CeilDiv(scales[1], width), scales[0], CoarseLayout::Of(query.attributes).lines(), width}};
}

te::Tensor ComputePanels(const ComputeQuery& query) {
  const auto layout = CoarseLayout::Of(query.attributes);
  const te::Tensors& arguments = query.arguments;
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    const Expr& block = index[1];
    const Expr& line = index[2];
    const Expr column = Min(index[0] * query.shape[3] + index[3], arguments[0]->shape[1] - 1);
    Expr codes = Word(0);
    for (int64_t byte = 0; byte < 4; ++byte) {
      for (int64_t field = 0; field < layout.fields(); ++field) {
        const Expr k =
            block * layout.block_size + byte * layout.words() + line * layout.fields() + field;
        const Expr code =
            And(Cast(kInt32, arguments[0]({k, column})), Word((1 << layout.bits) - 1));
        codes = Or(codes, ShiftLeft(code, 8 * byte + field * layout.bits));
      }
    }
    Expr real = Cast(kFloat32, arguments[1]({block, column}));
    if (layout.has_offsets()) {
      const Expr zero = arguments[2](arguments[2].rank() == 0 ? Exprs() : Exprs{block, column});
      real = Select(Eq(line, layout.lines_of_codes()), real,
                    (Like(real, 0) - Cast(kFloat32, zero)) * real);
    }
    return IfThenElse(Lt(line, layout.lines_of_codes()), codes, Reinterpret(kInt32, real));
  });
}

absl::StatusOr<SymbolicType> InferProduct(const TypeQuery& query) {
  const Exprs& rows = query.arguments[0].shape;
  Exprs shape(rows.begin(), rows.end() - 1);
  shape.back() = query.attributes.Int("columns");
  return SymbolicType{kFloat32, shape};
}

te::Tensor ComputeProduct(const ComputeQuery& query) {
  const auto layout = CoarseLayout::Of(query.attributes);
  const te::Tensor& panels = query.arguments[1];
  const Expr& width = panels->shape[3];
  const auto term = [&](const Exprs& index, const Exprs& at) {
    const Expr& block = at[0];
    const Expr& word = at[1];
    const Expr shift = at[2] * 8;
    const auto left = [&](const Expr& position) {
      Exprs place(index.begin(), index.end() - 1);
      place.insert(place.end(), {block, position});
      return query.arguments[0](place);
    };
    const auto right = [&](const Expr& line) {
      return panels({FloorDiv(index.back(), width), block, line, FloorMod(index.back(), width)});
    };
    const Expr x = Cast(kFloat32, ShiftRight(ShiftLeft(left(word), 24 - shift), 24)) *
                   Reinterpret(kFloat32, left(layout.words()));
    const Expr code = And(ShiftRight(right(FloorDiv(word, layout.fields())),
                                     shift + FloorMod(word, layout.fields()) * layout.bits),
                          Word((1 << layout.bits) - 1));
    const Expr scale = Reinterpret(kFloat32, right(layout.lines_of_codes()));
    if (!layout.has_offsets()) return x * (Cast(kFloat32, code - Word(layout.zero)) * scale);
    return x * (Cast(kFloat32, code) * scale + Reinterpret(kFloat32, right(layout.lines() - 1)));
  };
  return te::Reduce(query.name, query.shape, te::Reducer::kSum,
                    {panels->shape[1], layout.words(), 4}, term);
}

std::vector<graph::AttributeSpec> WithLayout(std::vector<graph::AttributeSpec> own) {
  own.insert(own.end(), {{"block_size", 0, true}, {"bits", 0, true}, {"zero", 0, true}});
  return own;
}

}  // namespace

std::vector<graph::Op> CoarseOps() {
  return {
      {
          .name = "coarsen",
          .arity = 1,
          .fusion = Fusion::kOpaque,
          .role = graph::Role::kCoarsen,
          .attributes = {{"block_size", 0, true}},
          .infer = InferCoarsen,
          .loops = Coarsen,
      },
      {
          .name = "coarse.rows",
          .arity = 1,
          .fusion = Fusion::kOpaque,
          .attributes = WithLayout({}),
          .infer = InferRows,
          .loops = PackRows,
          .internal = true,
      },
      {
          .name = "coarse.panels",
          .arity = 3,
          .fusion = Fusion::kInjective,
          .attributes = WithLayout({{"width", 0, true}}),
          .infer = InferPanels,
          .compute = ComputePanels,
          .internal = true,
      },
      {
          .name = kCoarseProduct,
          .arity = 2,
          .fusion = Fusion::kPacked,
          .attributes = WithLayout({{"columns", 0, true}}),
          .infer = InferProduct,
          .compute = ComputeProduct,
          .internal = true,
      },
  };
}

}  // namespace tenon::ops
