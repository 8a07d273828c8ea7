// write_rows(data, starts, rows) is `data` with `rows` written over it along "axis", as a decoder
// does to its cache. Each position of "batch_axis" has a start of its own. By "mode":
//
//   keep    The rows must fit, and the others stay as they are.
//   clear   Likewise, but those after the new ones become zeros.
//   wrap    Positions count modulo the extent.

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "base/status.h"
#include "compiler/ops/loop_writer.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::ComputeQuery;
using graph::SymbolicType;
using graph::TypeQuery;
using loop::Expr;
using loop::Exprs;

absl::StatusOr<SymbolicType> InferWriteRows(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[0];
  const SymbolicType& starts = query.arguments[1];
  const SymbolicType& rows = query.arguments[2];
  const std::string& mode = query.attributes.Text("mode");
  if (mode != "keep" && mode != "clear" && mode != "wrap")
    return InputError("its mode \"", mode, "\" must be keep, clear or wrap");
  TENON_ASSIGN_OR_RETURN(
      const Ints axes,
      NormalAxes({query.attributes.Int("axis"), query.attributes.Int("batch_axis")}, data.rank()));
  if (!starts.dtype.is_integer() || starts.rank() != 1)
    return InputError("its starts must be a vector of integers");
  TENON_RETURN_IF_ERROR(RequireOneDType({data, rows}));
  if (rows.rank() != data.rank()) return InputError("its rows must have the rank of its data");
  TENON_RETURN_IF_ERROR(query.Require(Same(starts.shape[0], data.shape[axes[1]]),
                                      "it needs one start for each position of the batch"));
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    const Expr& extent = data.shape[axis];
    TENON_RETURN_IF_ERROR(query.Require(
        axis == axes[0] ? Le(rows.shape[axis], extent) : Same(rows.shape[axis], extent),
        "its rows do not fit its data along axis ", axis));
  }
  return data;
}

// How many starts leave room for the rows.
Expr CountOfStarts(const Exprs& data, const Exprs& rows, const graph::Attributes& attributes) {
  const int64_t axis = *NormalAxis(attributes.Int("axis"), std::ssize(data));
  return data[axis] - rows[axis] + 1;
}

loop::Stmt WriteRows(const ComputeQuery& query, const loop::Buffer& result) {
  const te::Tensor& rows = query.arguments[2];
  const std::string& mode = query.attributes.Text("mode");
  const int64_t axis = *NormalAxis(query.attributes.Int("axis"), rows.rank());
  const int64_t batch_axis = *NormalAxis(query.attributes.Int("batch_axis"), rows.rank());
  const Expr& count = rows->shape[axis];
  const Expr& length = query.shape[axis];

  // The elements after both axes lie together on each side, and are copied in bands.
  const int64_t split = std::max(axis, batch_axis) + 1;
  const Expr run = loop::Product({query.shape.begin() + split, query.shape.end()});
  const Exprs lines(query.shape.begin(), query.shape.begin() + split);
  Exprs grid(rows->shape.begin(), rows->shape.begin() + split);
  constexpr int64_t kBand = LoopWriter::kLanes;
  const Expr bands = CeilDiv(run, kBand);

  LoopWriter code;
  code.Parallel("band", Product(grid) * bands, [&](const Expr& band) {
    const Expr line = code.Let("line", FloorDiv(band, bands));
    const Expr offset = code.Let("offset", FloorMod(band, bands) * kBand);
    const Expr width = AsInt(FloorMod(run, kBand)) == 0 ? kBand : Min(run - offset, kBand);
    Exprs index = Unflatten(line, grid);
    for (Expr& coordinate : index) coordinate = code.Let("coordinate", coordinate);
    const auto write = [&](const Expr& row, absl::FunctionRef<Expr(const Expr&)> element) {
      Exprs target = index;
      target[axis] = row;
      const Expr first = code.Let("first", FlatIndex(target, lines) * run + offset);
      code.Vectors("j", width, [&](const Expr& j) { code.Store(result, first + j, element(j)); });
    };

    Expr start = code.Let("given", Cast(loop::kIndex, query.arguments[1]({index[batch_axis]})));
    if (mode != "wrap") {
      // With no extent, a negative start does not count from the end.
      const Expr choices = CountOfStarts(query.shape, rows->shape, query.attributes);
      start = CheckedIndex(start, Select(Lt(start, 0), 0, choices), query.check);
    }
    const Expr row =
        code.Let("row", mode == "wrap" ? FloorMod(FloorMod(start, length) + index[axis], length)
                                       : start + index[axis]);
    write(row, [&](const Expr& j) { return rows({line * run + offset + j}); });
    if (mode != "clear") return;
    // Each new row clears its share of the later ones.
    code.For("later", FloorDiv(length - 1 - row, count), [&](const Expr& later) {
      write(row + (later + 1) * count, [&](const Expr&) { return loop::Constant(query.dtype, 0); });
    });
  });
  return std::move(code).Finish();
}

}  // namespace

std::vector<graph::Op> WriteRowsOps() {
  return {{
      .name = "write_rows",
      .arity = 3,
      .fusion = graph::Fusion::kOpaque,
      .role = graph::Role::kWriteRows,
      .attributes = {{"axis", 0, true}, {"batch_axis", 0}, {"mode", "keep"}},
      .infer = InferWriteRows,
      .loops = WriteRows,
      .updates_in_place = true,
      .index_limit =
          [](const TypeQuery& query) {
            return CountOfStarts(query.arguments[0].shape, query.arguments[2].shape,
                                 query.attributes);
          },
  }};
}

}  // namespace tenon::ops
