// Operators that go along an axis once, in order: running totals, and the positions that a mask
// selects.

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "base/status.h"
#include "compiler/ops/extents.h"
#include "compiler/ops/loop_writer.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::ComputeQuery;
using graph::Fusion;
using graph::SymbolicType;
using graph::TypeQuery;
using loop::BinaryOp;
using loop::Buffer;
using loop::Expr;

absl::StatusOr<SymbolicType> InferCumulative(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[0];
  if (data.dtype.is_bool()) return InputError("it takes numbers");
  TENON_RETURN_IF_ERROR(NormalAxis(query.attributes.Int("axis"), data.rank()).status());
  return data;
}

// Neighbouring lines advance together, as vectors.
loop::Stmt Accumulate(const ComputeQuery& query, const Buffer& result, BinaryOp op) {
  const te::Tensor& data = query.arguments[0];
  const Lines lines(data->shape, *NormalAxis(query.attributes.Int("axis"), data.rank()));
  const DType wide = query.dtype.is_half() ? kFloat32 : query.dtype;
  constexpr int64_t kMaxWidth = 1024;
  const int64_t width = std::clamp<int64_t>(AsInt(lines.inner).value_or(kMaxWidth), 1, kMaxWidth);
  const Expr bands = CeilDiv(lines.inner, width);
  LoopWriter code;
  code.Parallel("band", lines.outer * bands, [&](const Expr& band) {
    const Expr first = code.Let("first", FloorMod(band, bands) * width);
    const Expr count = AsInt(bands) == 1 ? lines.inner : Min(lines.inner - first, width);
    const Expr start =
        code.Let("start", FloorDiv(band, bands) * lines.length * lines.inner + first);
    const Buffer totals = code.Array("totals", wide, width);
    code.For("j", count, [&](const Expr& j) {
      code.Store(totals, j, loop::Constant(wide, op == BinaryOp::kMul ? 1 : 0));
    });
    code.For("step", lines.length, [&](const Expr& step) {
      const Expr i = query.attributes.Flag("reverse") ? lines.length - 1 - step : step;
      code.Vectors("j", count, [&](const Expr& j) {
        const Expr position = start + i * lines.inner + j;
        const Expr before = code.Let("before", At(totals, j));
        const Expr after = code.Let("after", Binary(op, before, Cast(wide, data({position}))));
        code.Store(totals, j, after);
        code.Store(result, position,
                   Cast(query.dtype, query.attributes.Flag("exclusive") ? before : after));
      });
    });
  });
  return std::move(code).Finish();
}

graph::Op Cumulative(std::string_view name, BinaryOp op) {
  return {
      .name = name,
      .arity = 1,
      .fusion = Fusion::kOpaque,
      .attributes = {{"axis", 0, true}, {"exclusive", false}, {"reverse", false}},
      .infer = InferCumulative,
      .loops = [op](const ComputeQuery& query,
                    const Buffer& result) { return Accumulate(query, result, op); },
  };
}

absl::StatusOr<SymbolicType> InferTruePositions(const TypeQuery& query) {
  if (!query.arguments[0].dtype.is_bool()) return InputError("its mask must be bool");
  TENON_ASSIGN_OR_RETURN(const Expr count, ExtentIn(query.arguments[1]));
  return SymbolicType{kInt64, {count}};
}

// true_positions(mask, n) gives the row-major positions of the first n elements that are true, and
// -1 for each that the mask lacks.
loop::Stmt TruePositions(const ComputeQuery& query, const Buffer& result) {
  const te::Tensor& mask = query.arguments[0];
  const Expr size = Product(mask->shape);
  const Expr& wanted = query.shape[0];
  constexpr int64_t kRun = 64;
  LoopWriter code;
  code.Parallel("alone", 1, [&](const Expr& /*zero*/) {
    const Cell found = code.Local("found", 0);
    // Every position is written, and the next overwrites it unless it was true. A branch on the
    // mask would often be mispredicted.
    const auto scan = [&](const Expr& start, const Expr& count) {
      code.For("i", count, [&](const Expr& i) {
        code.If(Lt(*found, wanted), [&] {
          code.Store(result, *found, start + i);
          code.Set(found, *found + Cast(kInt64, mask({start + i})));
        });
      });
    };
    const Expr runs = FloorDiv(size, kRun);
    code.For("run", runs, [&](const Expr& run) {
      const auto is_true = [&](const Expr& i) { return mask({run * kRun + i}); };
      code.If(code.Any(kRun, kUInt8, is_true), [&] { scan(run * kRun, kRun); });
    });
    scan(runs * kRun, FloorMod(size, kRun));
    const Expr end = code.Let("end", *found);
    code.For("i", wanted - end, [&](const Expr& i) { code.Store(result, end + i, -1); });
  });
  return std::move(code).Finish();
}

}  // namespace

std::vector<graph::Op> ScanOps() {
  return {
      Cumulative("cumsum", BinaryOp::kAdd),
      Cumulative("cumprod", BinaryOp::kMul),
      {
          .name = "true_positions",
          .arity = 2,
          .fusion = Fusion::kOpaque,
          .infer = InferTruePositions,
          .loops = TruePositions,
          .data_arguments = 1,
      },
  };
}

}  // namespace tenon::ops
