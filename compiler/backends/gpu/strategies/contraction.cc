// The loop nest, from the outside in:
//
//   each block: a tile of the result, and a part of the depth (see tiling.h)
//     sums = 0
//     for each step of the depth
//       all the threads copy a tile of each operand to shared memory
//       each thread, or each warp, adds to its own sums
//     apply the epilogue and store; or store partial sums
//
// The blocks that split a tile are a cluster, if the GPU has those: they wait for each other, and
// each finishes a share of it. Otherwise a second launch does. Both add the parts in order.
//
// The passes of gpu/loops put the sums in registers, overlap the copies with the arithmetic, and
// bring in the barriers and the tensor cores, as they do for a user's schedule.

#include "compiler/backends/gpu/strategies/contraction.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/backends/epilogue.h"
#include "compiler/backends/gpu/loops/primitives.h"
#include "compiler/backends/gpu/strategies/tiling.h"
#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/fold.h"
#include "compiler/loop/simplify.h"

namespace tenon::backends {
namespace {

using loop::Buffer;
using loop::Expr;
using loop::Exprs;
using loop::LoopKind;
using loop::Stmt;
using loop::Unrolled;

// The numbers of the GPU's axes.
enum : uint8_t { kBlockX, kBlockY, kBlockZ, kThreadX, kThreadY, kThreadZ };

// A thread stores at most this many adjacent sums at once.
constexpr int64_t kStoredLanes = 4;
constexpr int64_t kManySums = 64;
constexpr int64_t kFinishingThreads = 128;

// An operand, and how a block reads it.
struct Operand : Contraction::Operand {
  AxisGroup own;                  // The rows of the left operand, or the columns of the right.
  bool runs_along_depth = false;  // In memory. Otherwise it runs along its own axes.
  int64_t lanes = 1;              // Of the vectors in which it can be read.
};

// How the rows or the columns of a block's tile are dealt out to its threads.
struct Dealing {
  int64_t size;
  int64_t owners;
  int64_t run;  // How many adjacent ones a thread takes at a time: a side of the micro-kernel.
};

void FindVectors(Operand& operand, const AxisGroup& depth) {
  const Exprs& indices = operand.load->operands;
  const auto terms = loop::LinearForm::Of(indices.back()).terms;
  const auto is_dense = [&](const AxisGroup& axes) {
    return !axes.variables.empty() && std::ranges::any_of(terms, [&](const auto& term) {
      return term.factor == 1 && term.expr.Is(axes.variables.back());
    });
  };
  operand.runs_along_depth = is_dense(depth);
  const AxisGroup& axes = operand.runs_along_depth ? depth : operand.own;
  if (!is_dense(axes) || Uses(operand.inside, axes.variables.back())) return;
  operand.lanes = std::gcd(loop::kVectorBytes / operand.load->dtype.bytes(),
                           loop::AsInt(axes.extents.back()).value_or(1));
}

// `position < extent`, in a form that is the same for each aligned run of `lanes` positions, if it
// can be.
Expr IsWithin(const Expr& position, const Expr& extent, int64_t lanes) {
  const int64_t run = std::gcd(lanes, loop::AsInt(extent).value_or(1));
  return Lt(FloorDiv(position, run) * run, extent);
}

Stmt Vectorized(int64_t lanes, absl::FunctionRef<Stmt(const Expr&)> body) {
  return loop::For("lane", lanes, LoopKind::kVectorized, body);
}

class ProductBuilder {
 public:
  ProductBuilder(const Contraction& contraction, const te::Tensor& output, const GpuModel& gpu,
                 Knobs& knobs)
      : product_(contraction.result),
        epilogue_(product_, output),
        left_{contraction.left},
        right_{contraction.right},
        depth_(contraction.depth),
        has_clusters_(gpu.max_cluster > 1) {
    using Axis = Contraction::Axis;
    const Exprs& shape = product_->shape;
    left_.own =
        contraction.Group(shape, [](const Axis& axis) { return axis.in_left && !axis.in_right; });
    right_.own =
        contraction.Group(shape, [](const Axis& axis) { return axis.in_right && !axis.in_left; });
    batches_ =
        contraction.Group(shape, [](const Axis& axis) { return axis.in_left == axis.in_right; });
    FindVectors(left_, depth_);
    FindVectors(right_, depth_);
    tile_ = ChooseTiling(
        {contraction.types, Estimate(batches_.count()), Estimate(rows()), Estimate(columns()),
         Estimate(depth_.count()), !IsStatic(shape) || !IsStatic(depth_.extents),
         left_.runs_along_depth, right_.runs_along_depth},
        gpu, knobs);
    sums_ = loop::MakeBuffer("sums", product_->dtype, {tile_.rows, tile_.columns}, "local");
    partials_ = loop::MakeBuffer("partials", product_->dtype,
                                 {tile_.splits, batches_.count(), rows(), columns()});
  }

  Stmt Build() const {
    Stmt tiles = loop::ForAxis(kBlockZ, batches_.count() * tile_.splits, [&](const Expr& slice) {
      return loop::ForAxis(kBlockY, CeilDiv(rows(), tile_.rows), [&](const Expr& row) {
        return loop::ForAxis(kBlockX, CeilDiv(columns(), tile_.columns), [&](const Expr& column) {
          return Block({FloorDiv(slice, tile_.splits), FloorMod(slice, tile_.splits),
                        row * tile_.rows, column * tile_.columns});
        });
      });
    });
    if (tile_.splits == 1) return tiles;
    return Allocate(partials_, has_clusters_ ? tiles : loop::Seq({tiles, FinishAll()}));
  }

 private:
  // Where a block's tile starts.
  struct Place {
    Expr batch;
    Expr split;
    Expr row;
    Expr column;
  };

  using Body = absl::FunctionRef<Stmt(const Expr& row, const Expr& column)>;

  Expr rows() const { return left_.own.count(); }
  Expr columns() const { return right_.own.count(); }
  Dealing dealt_rows() const { return {tile_.rows, tile_.owner_rows, tile_.kernel.tile.rows}; }
  Dealing dealt_columns() const {
    return {tile_.columns, tile_.owner_columns, tile_.kernel.tile.columns};
  }

  Stmt Finish(const Expr& batch, const Expr& row, const Expr& column, const Expr& sum) const {
    Exprs index = product_.axes();
    for (Expr& axis : index)
      axis = right_.own.At(left_.own.At(batches_.At(axis, batch), row), column);
    return epilogue_.Finish(index, sum);
  }

  Stmt Block(const Place& place) const {
    const Buffer left = SharedTile("left", left_, tile_.rows);
    const Buffer right = SharedTile("right", right_, tile_.columns);
    const Expr steps = CeilDiv(CeilDiv(depth_.count(), tile_.depth), tile_.splits);
    const Stmt accumulate = loop::For("step", steps, LoopKind::kSerial, [&](const Expr& step) {
      const Expr start = (place.split * steps + step) * tile_.depth;
      const loop::Annotations ahead = {{loop::kPipelineStages, tile_.stages}};
      const Stmt body =
          loop::Seq({Copy(left, left_, tile_.rows, place.batch, place.row, start),
                     Copy(right, right_, tile_.columns, place.batch, place.column, start),
                     tile_.uses_tensor_cores() ? MultiplyByWarps(left, right)
                                               : MultiplyByThreads(left, right)});
      return Allocate(left, Allocate(right, body, loop::Bool(true), ahead), loop::Bool(true),
                      ahead);
    });
    const Stmt clear = ForEachSum([&](const Expr& row, const Expr& column) {
      return Store(sums_, {row, column}, loop::Constant(sums_->dtype, 0));
    });
    const Stmt store = ForEachSum([&](const Expr& own_row, const Expr& own_column) {
      const Expr row = place.row + own_row;
      const Expr column = place.column + own_column;
      const Expr sum = Load(sums_, {own_row, own_column});
      return If(And(Lt(row, rows()), IsWithin(column, columns(), kStoredLanes)),
                tile_.splits == 1 ? Finish(place.batch, row, column, sum)
                                  : Store(partials_, {place.split, place.batch, row, column}, sum));
    });
    loop::Annotations marks;
    if (tile_.uses_tensor_cores())
      marks[loop::kTensorCores] = loop::String(tile_.kernel.rounds_operands ? "mma_tf32" : "mma");
    Stmt own = Allocate(sums_, loop::Seq({clear, accumulate, store}), loop::Bool(true), marks);
    if (tile_.splits == 1 || !has_clusters_) return own;
    return loop::Seq(
        {own, loop::Perform(loop::kClusterBarrier, {1, 1, tile_.splits}), FinishShare(place)});
  }

  Buffer SharedTile(const char* name, const Operand& operand, int64_t size) const {
    return loop::MakeBuffer(name, operand.load->dtype,
                            te::ToExprs(tile_.SharedShape(size, operand.runs_along_depth)),
                            "shared");
  }

  static Exprs InTile(const Operand& operand, const Expr& own, const Expr& k) {
    return operand.runs_along_depth ? Exprs{own, k} : Exprs{k, own};
  }

  // Neighbouring threads copy neighbouring vectors.
  Stmt Copy(const Buffer& tile, const Operand& operand, int64_t size, const Expr& batch,
            const Expr& first, const Expr& start) const {
    const int64_t width = operand.runs_along_depth ? tile_.depth : size;
    const int64_t vectors = size * tile_.depth / operand.lanes;
    const auto copy = [&](const Expr& vector, const Expr& lane) {
      const Exprs index = {FloorDiv(vector, width / operand.lanes),
                           FloorMod(vector, width / operand.lanes) * operand.lanes + lane};
      const Expr own = first + index[operand.runs_along_depth ? 0 : 1];
      const Expr k = start + index[operand.runs_along_depth ? 1 : 0];
      const auto at = [&](const Expr& expr) {
        return depth_.At(operand.own.At(batches_.At(expr, batch), own), k);
      };
      const Expr exists = And(IsWithin(own, operand.own.count(), operand.lanes),
                              IsWithin(k, depth_.count(), operand.lanes));
      return Store(tile, index,
                   IfThenElse(And(exists, at(operand.inside)), at(operand.load),
                              loop::Constant(tile->dtype, 0)));
    };
    return ForEachThread([&](const Expr& thread) {
      return Unrolled("round", loop::CeilDivide(vectors, tile_.threads()), [&](const Expr& round) {
        const Expr vector = round * tile_.threads() + thread;
        return If(Lt(vector, vectors),
                  Vectorized(operand.lanes, [&](const Expr& lane) { return copy(vector, lane); }));
      });
    });
  }

  Stmt ForEachThread(absl::FunctionRef<Stmt(const Expr&)> body) const {
    return ForEachOwner([&](const Expr& row, const Expr& column) {
      const Expr owner = row * tile_.owner_columns + column;
      if (!tile_.uses_tensor_cores()) return body(owner);
      return loop::ForAxis(kThreadX, loop::kWarpLanes,
                           [&](const Expr& lane) { return body(owner * loop::kWarpLanes + lane); });
    });
  }

  Stmt ForEachOwner(Body body) const {
    const int inner = tile_.uses_tensor_cores() ? kThreadY : kThreadX;
    return loop::ForAxis(inner + 1, tile_.owner_rows, [&](const Expr& row) {
      return loop::ForAxis(inner, tile_.owner_columns,
                           [&](const Expr& column) { return body(row, column); });
    });
  }

  // A warp has one rectangle of the sums. A thread has squares that are spread evenly over the
  // tile, so that its neighbours read and write the next ones.
  Stmt ForEachSum(Body body) const {
    return ForEachOwner([&](const Expr& y, const Expr& x) {
      const int64_t height = tile_.rows / tile_.owner_rows;
      const int64_t width = tile_.columns / tile_.owner_columns;
      if (tile_.uses_tensor_cores()) {
        return loop::For("row", height, LoopKind::kSerial, [&](const Expr& row) {
          return loop::For("column", width, LoopKind::kSerial, [&](const Expr& column) {
            return body(y * height + row, x * width + column);
          });
        });
      }
      return ForEachOwn(dealt_rows(), y, LoopKind::kUnrolled, [&](const Expr& row, const Expr&) {
        return ForEachOwn(dealt_columns(), x, LoopKind::kVectorized,
                          [&](const Expr& column, const Expr&) { return body(row, column); });
      });
    });
  }

  // `body` for a thread's positions along one side of the tile, and their numbers among its own.
  static Stmt ForEachOwn(const Dealing& side, const Expr& owner, LoopKind kind, Body body) {
    return Unrolled("quad", side.size / side.owners / side.run, [&](const Expr& quad) {
      return loop::For("part", side.run, kind, [&](const Expr& part) {
        return body((quad * side.owners + owner) * side.run + part, quad * side.run + part);
      });
    });
  }

  Stmt Accumulate(const Expr& row, const Expr& column, const Expr& a, const Expr& b) const {
    return Store(sums_, {row, column},
                 Load(sums_, {row, column}) + Cast(sums_->dtype, a) * Cast(sums_->dtype, b));
  }

  Stmt MultiplyByWarps(const Buffer& left, const Buffer& right) const {
    return ForEachSum([&](const Expr& row, const Expr& column) {
      return loop::For("k", tile_.depth, LoopKind::kSerial, [&](const Expr& k) {
        return Accumulate(row, column, Load(left, InTile(left_, row, k)),
                          Load(right, InTile(right_, column, k)));
      });
    });
  }

  // Fills `registers` with a thread's part of a tile, in vectors along the tile's rows.
  Stmt Fetch(const Buffer& registers, const Buffer& tile, const Operand& operand,
             const Dealing& side, const Expr& owner, const Expr& start) const {
    const auto fetch = [&](const Expr& own, const Expr& number, const Expr& k) {
      return Store(registers, InTile(operand, number, k),
                   Cast(sums_->dtype, Load(tile, InTile(operand, own, start + k))));
    };
    if (operand.runs_along_depth) {
      return ForEachOwn(side, owner, LoopKind::kUnrolled, [&](const Expr& own, const Expr& number) {
        return Vectorized(tile_.kernel.depth, [&](const Expr& k) { return fetch(own, number, k); });
      });
    }
    return Unrolled("k", tile_.kernel.depth, [&](const Expr& k) {
      return ForEachOwn(side, owner, LoopKind::kVectorized,
                        [&](const Expr& own, const Expr& number) { return fetch(own, number, k); });
    });
  }

  Stmt MultiplyByThreads(const Buffer& left, const Buffer& right) const {
    const Buffer a =
        loop::MakeBuffer("a", sums_->dtype,
                         InTile(left_, tile_.rows / tile_.owner_rows, tile_.kernel.depth), "local");
    const Buffer b = loop::MakeBuffer(
        "b", sums_->dtype, InTile(right_, tile_.columns / tile_.owner_columns, tile_.kernel.depth),
        "local");
    return ForEachOwner([&](const Expr& y, const Expr& x) {
      const Stmt products = Unrolled("k", tile_.kernel.depth, [&](const Expr& k) {
        return ForEachOwn(
            dealt_rows(), y, LoopKind::kUnrolled, [&](const Expr& row, const Expr& i) {
              return ForEachOwn(dealt_columns(), x, LoopKind::kUnrolled,
                                [&](const Expr& column, const Expr& j) {
                                  return Accumulate(row, column, Load(a, InTile(left_, i, k)),
                                                    Load(b, InTile(right_, j, k)));
                                });
            });
      });
      // With many sums, ptxas spends a sixth of a short loop on moving them.
      const bool has_many_sums = tile_.rows * tile_.columns / tile_.threads() >= kManySums;
      return loop::For(
          "chunk", tile_.depth / tile_.kernel.depth,
          has_many_sums ? LoopKind::kUnrolled : LoopKind::kSerial, [&](const Expr& chunk) {
            return Allocate(a, Allocate(b, loop::Seq({Fetch(a, left, left_, dealt_rows(), y,
                                                            chunk * tile_.kernel.depth),
                                                      Fetch(b, right, right_, dealt_columns(), x,
                                                            chunk * tile_.kernel.depth),
                                                      products})));
          });
    });
  }

  Stmt FinishPartials(const Expr& batch, const Expr& row, const Expr& column) const {
    Expr sum = Load(partials_, {0, batch, row, column});
    for (int64_t split = 1; split < tile_.splits; ++split)
      sum = sum + Load(partials_, {split, batch, row, column});
    return Finish(batch, row, column, sum);
  }

  Stmt FinishShare(const Place& place) const {
    const int64_t across = tile_.columns / kStoredLanes;
    const int64_t rounds = loop::CeilDivide(tile_.rows * across, tile_.splits * tile_.threads());
    return ForEachThread([&](const Expr& thread) {
      return loop::For("round", rounds, LoopKind::kSerial, [&](const Expr& round) {
        const Expr vector = (round * tile_.splits + place.split) * tile_.threads() + thread;
        const Expr row = place.row + FloorDiv(vector, across);
        return Vectorized(kStoredLanes, [&](const Expr& lane) {
          const Expr column = place.column + FloorMod(vector, across) * kStoredLanes + lane;
          return If(And(Lt(vector, tile_.rows * across),
                        And(Lt(row, rows()), IsWithin(column, columns(), kStoredLanes))),
                    FinishPartials(place.batch, row, column));
        });
      });
    });
  }

  Stmt FinishAll() const {
    const Exprs shape = {batches_.count(), rows(), columns()};
    return loop::ForAxis(
        kBlockX, CeilDiv(Product(shape), kFinishingThreads), [&](const Expr& block) {
          return loop::ForAxis(kThreadX, kFinishingThreads, [&](const Expr& thread) {
            const Expr element = block * kFinishingThreads + thread;
            const Exprs at = Unflatten(element, shape);
            return If(Lt(element, Product(shape)), FinishPartials(at[0], at[1], at[2]));
          });
        });
  }

  te::Tensor product_;
  Epilogue epilogue_;
  Operand left_;
  Operand right_;
  AxisGroup depth_;
  bool has_clusters_;
  AxisGroup batches_;
  GpuTiling tile_{};
  Buffer sums_;
  Buffer partials_;
};

}  // namespace

Stmt BuildGpuContraction(const Contraction& contraction, const te::Tensor& output,
                         const GpuModel& gpu, Knobs& knobs) {
  return ProductBuilder(contraction, output, gpu, knobs).Build();
}

}  // namespace tenon::backends
