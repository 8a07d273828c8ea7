#include "compiler/backends/cpu/tensorize.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/status.h"
#include "compiler/backends/cpu/strategies/staged_rows.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using loop::BinaryOp;
using loop::Buffer;
using loop::Expr;
using loop::Exprs;
using loop::LoopKind;
using loop::Stmt;
using loop::StmtKind;

// Three loops around  sums[row, column] += left[row, step] * right[step, column].
struct Tile {
  // Empty unless `nest` is three loops around one store, which adds to `sums`.
  static std::optional<Tile> Of(const Stmt& nest, const Buffer& sums) {
    Tile tile{.store = nest, .guard = loop::Bool(true)};
    for (int level = 0; level < 3; ++level) {
      if (tile.store->kind != StmtKind::kFor) return std::nullopt;
      tile.loops.push_back(tile.store);
      tile.store = Stmt(tile.store->children[0]);
    }
    if (tile.store->kind == StmtKind::kIf && IsEmpty(tile.store->children[1])) {
      tile.guard = tile.store->operands[0];
      tile.store = Stmt(tile.store->children[0]);
    }
    const bool adds =
        tile.store->kind == StmtKind::kStore && tile.store->buffer == sums &&
        Any(tile.store->operands.back(), [&](const Expr& e) { return e->buffer == sums; });
    return adds ? std::optional(tile) : std::nullopt;
  }

  // Puts the loops in the order of rows, columns and steps, and finds the factors.
  absl::Status Recognize() {
    const Expr& value = store->operands.back();
    if (!IsBinary(value, BinaryOp::kAdd) || !IsBinary(value->operands[1], BinaryOp::kMul))
      return InputError("a micro-kernel adds up products of two factors");
    const Exprs index = store->indices();
    std::ranges::stable_sort(loops, {}, [&](const Stmt& each) {
      if (!Uses(FlatIndex(index, store->buffer->shape), each->variable)) return 2;
      return Uses(index.back(), each->variable) ? 1 : 0;
    });
    left = value->operands[1]->operands[0];
    right = value->operands[1]->operands[1];
    if (Uses(left, variable(1))) std::swap(left, right);
    const Expr place = FlatIndex(index, store->buffer->shape);
    if (Uses(left, variable(1)) || Uses(right, variable(0)) || Uses(index.back(), variable(0)) ||
        !Uses(index.back(), variable(1)) || Uses(place, variable(2)))
      return InputError("its three loops must be the rows, the columns and the depth of a product");
    if (!std::ranges::all_of(loops,
                             [](const Stmt& each) { return AsInt(each->operands[0]).has_value(); }))
      return InputError("its three loops need constant extents; split them by factors");
    return absl::OkStatus();
  }

  const Expr& variable(int loop) const { return loops[loop]->variable; }
  int64_t extent(int loop) const { return IntValue(loops[loop]->operands[0]); }
  Expr At(const Expr& expr, const Expr& row, const Expr& column, const Expr& step) const {
    return Substitute(expr, {variable(0), variable(1), variable(2)}, {row, column, step});
  }

  // Whether the guard holds throughout. A tile at a ragged edge keeps its plain loops.
  Expr IsWhole() const {
    for (int i = 0; i < 3; ++i) {
      if (Loads(guard) || !IsConvex(guard, variable(i))) return loop::Bool(false);
    }
    Expr holds = loop::Bool(true);
    for (int corner = 0; corner < 8; ++corner) {
      const auto end = [&](int i) { return (corner >> i & 1) * (extent(i) - 1); };
      holds = And(holds, At(guard, end(0), end(1), end(2)));
    }
    return holds;
  }

  loop::Stmts loops;
  Stmt store;
  Expr guard;
  Expr left;
  Expr right;
};

Expr WithoutCast(const Expr& factor) {
  return factor->kind == loop::ExprKind::kCast ? factor->operands[0] : factor;
}

class TileBuilder {
 public:
  TileBuilder(const Tile& tile, const MicroKernel& kernel, int64_t lanes)
      : tile_(tile),
        kernel_(kernel),
        lanes_(lanes),
        sums_(loop::MakeBuffer("tile", kernel.types.sums, {tile.extent(0), tile.extent(1)})) {}

  Stmt Build() const {
    const auto own = [&](const Expr& row, const Expr& column) {
      Exprs index = tile_.store->indices();
      for (Expr& axis : index) axis = tile_.At(axis, row, column, 0);
      return index;
    };
    const Buffer& stored = tile_.store->buffer;
    const Stmt load = Each([&](const Expr& row, const Expr& column) {
      return Store(sums_, {row, column}, Load(stored, own(row, column)));
    });
    const Stmt add = loop::For("step", tile_.extent(2) / kernel_.depth, LoopKind::kSerial,
                               [&](const Expr& step) { return Step(step * kernel_.depth); });
    const Stmt keep = Each([&](const Expr& row, const Expr& column) {
      return Store(stored, own(row, column), Load(sums_, {row, column}));
    });
    return Allocate(sums_, loop::Seq({load, add, keep}));
  }

 private:
  using Element = absl::FunctionRef<Stmt(const Expr& row, const Expr& column)>;

  Stmt EachVector(Element body) const {
    return loop::Unrolled("row", tile_.extent(0), [&](const Expr& row) {
      return loop::Unrolled("vector", tile_.extent(1) / lanes_,
                            [&](const Expr& vector) { return body(row, vector * lanes_); });
    });
  }

  Stmt Each(Element body) const {
    return EachVector([&](const Expr& row, const Expr& first) {
      return loop::For("lane", lanes_, LoopKind::kVectorized,
                       [&](const Expr& lane) { return body(row, first + lane); });
    });
  }

  Stmt Step(const Expr& first) const {
    if (kernel_.depth == 1) {
      return Each([&](const Expr& row, const Expr& column) {
        return Store(
            sums_, {row, column},
            Load(sums_, {row, column}) + tile_.At(tile_.left * tile_.right, row, column, first));
      });
    }
    const StagedRows rows(kernel_, {tile_.extent(0), 1, 1}, lanes_);
    const Stmt fill = loop::Unrolled("row", tile_.extent(0), [&](const Expr& row) {
      return rows.Fill(row, 0, kernel_.depth, [&](const Expr& i) {
        return tile_.At(WithoutCast(tile_.left), row, 0, first + i);
      });
    });
    // Where each column's group lies together, this copy is plain loads into registers.
    const Buffer groups =
        loop::MakeBuffer("groups", kernel_.types.right, {tile_.extent(1) * kernel_.depth});
    const int64_t width = lanes_ * kernel_.depth;
    const Stmt gather = loop::Unrolled("vector", tile_.extent(1) / lanes_, [&](const Expr& vector) {
      return loop::For("lane", width, LoopKind::kVectorized, [&](const Expr& lane) {
        return Store(
            groups, {vector * width + lane},
            tile_.At(WithoutCast(tile_.right), 0, vector * lanes_ + FloorDiv(lane, kernel_.depth),
                     first + FloorMod(lane, kernel_.depth)));
      });
    });
    const Stmt add = EachVector([&](const Expr& row, const Expr& column) {
      return rows.Step(sums_, row, column, 0, 0, Load(groups, {column * kernel_.depth}));
    });
    return rows.Around(Allocate(groups, loop::Seq({fill, gather, add})));
  }

  const Tile& tile_;
  const MicroKernel& kernel_;
  int64_t lanes_;
  Buffer sums_;
};

absl::StatusOr<Stmt> Tensorize(Tile tile, const Stmt& plain, const CpuModel& cpu) {
  constexpr int64_t kMostVectors = 64;
  TENON_RETURN_IF_ERROR(tile.Recognize());
  const DType sums = tile.store->buffer->dtype;
  const MicroKernel* kernel = FindMicroKernel(
      cpu.micro_kernels, {WithoutCast(tile.left)->dtype, WithoutCast(tile.right)->dtype, sums});
  if (kernel == nullptr || tile.extent(2) % kernel->depth != 0)
    kernel = FindMicroKernel(cpu.micro_kernels, {sums, sums, sums});
  if (kernel == nullptr) return InputError("no micro-kernel has sums of ", sums.name());
  const int64_t lanes = cpu.Lanes(sums);
  // Such as the tile that is left at the end of a row.
  if (tile.extent(1) % lanes != 0) return plain;
  if (tile.extent(0) * tile.extent(1) / lanes > kMostVectors) {
    return InputError("its tile of ", tile.extent(0), " by ", tile.extent(1),
                      " is far more than the registers hold; this processor's own is ",
                      kernel->tile.rows, " by ", kernel->tile.columns);
  }
  return If(tile.IsWhole(), TileBuilder(tile, *kernel, lanes).Build(), plain);
}

}  // namespace

absl::StatusOr<Stmt> UseMicroKernels(const Stmt& body, const CpuModel& cpu) {
  absl::Status status;
  Stmt result = RewriteStmts(body, [&](const Stmt& allocation) {
    const auto mark = allocation->annotations.find(loop::kTensorCores);
    if (mark == allocation->annotations.end() || mark->second->name != loop::kBestMicroKernel)
      return allocation;
    const Buffer& sums = allocation->buffer;
    absl::Status own =
        InputError("a micro-kernel takes three loops with nothing computed within them");
    bool is_found = false;
    const Stmt inside = RewriteStmts(allocation->children[0], [&](const Stmt& nest) {
      const std::optional<Tile> tile = Tile::Of(nest, sums);
      if (!tile) return nest;
      const absl::StatusOr<Stmt> loops = Tensorize(*tile, nest, cpu);
      if (!std::exchange(is_found, true) || own.ok()) own = loops.status();
      return loops.value_or(nest);
    });
    if (!own.ok()) status.Update(loop::Blame(sums->origin, Annotate(own, sums->name)));
    return Allocate(sums, inside, allocation->operands[0]);
  });
  TENON_RETURN_IF_ERROR(status);
  return result;
}

}  // namespace tenon::backends
