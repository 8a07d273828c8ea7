// The loop nest, from the outside in:
//
//   parallel task              some bands, each a cache line along the axis that the input runs on
//     for each square along the output's last axis, and each in the band
//       load its rows as vectors
//       exchange its halves, then its quarters, and so on, in registers
//       finish and store its columns as vectors
//
// The last square of an axis goes back over a few elements, so that all have one shape.

#include "compiler/backends/cpu/strategies/transpose.h"

#include <algorithm>
#include <optional>

#include "compiler/backends/cpu/primitives.h"
#include "compiler/backends/cpu/strategies/blocking.h"
#include "compiler/backends/cpu/strategies/rows.h"
#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using loop::Buffer;
using loop::Expr;
using loop::Exprs;
using loop::LoopKind;
using loop::Stmt;

constexpr int64_t kUsualSide = 8;
constexpr int64_t kTaskElements = 8192;

// A load that is dense along another axis of the output than the last.
struct Crossing {
  Expr load;
  int64_t axis;
};

// Every other load must stand still along the last axis, or be dense there.
std::optional<Crossing> FindCrossing(const te::Tensor& output, const Expr& body) {
  const loop::Simplifier ranges = RangesOfAxes(output);
  std::optional<Crossing> crossing;
  bool fits = true;
  ForEach(body, [&](const Expr& node) {
    fits &= !IsCall(node, loop::Intrinsic::kIfThenElse);
    if (node->kind != loop::ExprKind::kLoad || !Uses(node, output.axes().back())) return;
    const auto is_dense = [&](const Expr& axis) { return IsDense(node, axis, ranges); };
    const auto dense = std::ranges::find_if(output.axes(), is_dense);
    if (is_dense(output.axes().back())) return;
    fits &= !crossing && dense != output.axes().end();
    crossing = {node, dense - output.axes().begin()};
  });
  return fits ? crossing : std::nullopt;
}

class TransposeBuilder {
 public:
  TransposeBuilder(const te::Tensor& output, Expr body, Crossing crossing, int64_t side)
      : output_(output), body_(std::move(body)), crossing_(std::move(crossing)), side_(side) {}

  Stmt Build() const {
    const int64_t band = kCacheLineBytes / crossing_.load->dtype.bytes();
    // The last band takes in what is left, so that no task goes back over another's elements.
    const Expr bands = Max(FloorDiv(along(), band), 1);
    Exprs grid(output_->shape.begin(), output_->shape.end() - 1);
    grid[crossing_.axis] = bands;
    const int64_t per_task = loop::CeilDivide(kTaskElements, band * Estimate(across()));
    const Expr count = Product(grid);
    return loop::For("task", CeilDiv(count, per_task), LoopKind::kParallel, [&](const Expr& task) {
      const Expr first = task * per_task;
      return loop::For("band", Min(count - first, per_task), LoopKind::kSerial, [&](const Expr& i) {
        Exprs index = Unflatten(first + i, grid);
        const Expr top = index[crossing_.axis] * band;
        const Expr height = Select(Eq(index[crossing_.axis], bands - 1), along() - top, band);
        index.emplace_back(0);
        index[crossing_.axis] = top;
        return Band(index, height);
      });
    });
  }

 private:
  const Expr& along() const { return output_->shape[crossing_.axis]; }
  const Expr& across() const { return output_->shape.back(); }

  Exprs Moved(Exprs index, const Expr& row, const Expr& column) const {
    index[crossing_.axis] = index[crossing_.axis] + row;
    index.back() = index.back() + column;
    return index;
  }

  Stmt Band(const Exprs& first, const Expr& height) const {
    const auto each = [&](int64_t step, absl::FunctionRef<Stmt(const Exprs&)> body) {
      return loop::For("x", CeilDiv(across(), step), LoopKind::kSerial, [&](const Expr& x) {
        return loop::For("y", CeilDiv(height, step), LoopKind::kSerial, [&](const Expr& y) {
          return body(Moved(first, Min(y * step, height - step), Min(x * step, across() - step)));
        });
      });
    };
    const auto element = [&](const Exprs& index) {
      return Store(output_.buffer(), index, Substitute(body_, output_.axes(), index));
    };
    return If(And(Le(side_, along()), Le(side_, across())),
              each(side_, [&](const Exprs& corner) { return Square(corner); }), each(1, element));
  }

  Stmt Square(const Exprs& corner) const {
    // Elements of under 32 bits have few shuffles of their own, so each gets a whole lane.
    const DType dtype = crossing_.load->dtype;
    const bool is_narrow = dtype.bits < 32;
    const DType bits = {DType::Kind::kUInt, dtype.bits};
    const Buffer square = loop::MakeBuffer("square", is_narrow ? kUInt32 : dtype, {side_, side_});
    loop::Stmts work = {EachVector([&](const Expr& row, const Expr& lane) {
      const Expr element = Substitute(crossing_.load, output_.axes(), Moved(corner, lane, row));
      return Store(square, {row, lane},
                   is_narrow ? Cast(kUInt32, Reinterpret(bits, element)) : element);
    })};
    for (int64_t half = side_ / 2; half > 0; half /= 2) {
      for (int64_t row = 0; row < side_; ++row) {
        if ((row & half) == 0) work.push_back(Exchange(square, row, half));
      }
    }
    work.push_back(EachVector([&](const Expr& row, const Expr& lane) {
      const Expr value = Rewrite(body_, [&](const Expr& node) {
        if (!Equal(node, crossing_.load)) return node;
        const Expr element = Load(square, {row, lane});
        return is_narrow ? Reinterpret(dtype, Cast(bits, element)) : element;
      });
      const Exprs index = Moved(corner, row, lane);
      return Store(output_.buffer(), index, Substitute(value, output_.axes(), index));
    }));
    return Allocate(square, loop::Seq(work));
  }

  // A row, and the one `half` below it, exchange every other run of `half` lanes.
  Stmt Exchange(const Buffer& square, int64_t row, int64_t half) const {
    const Expr upper = loop::Ramp(row * side_, 1, side_);
    const Expr lower = loop::Ramp((row + half) * side_, 1, side_);
    return loop::Let("upper", Load(square, {upper}), [&](const Expr& a) {
      const auto mixed = [&](int64_t skipped) {
        return Shuffle(a, Load(square, {lower}), [&](int64_t lane) {
          return ((lane & half) == 0 ? lane : side_ + lane - half) + skipped;
        });
      };
      return loop::Seq({Store(square, {upper}, mixed(0)), Store(square, {lower}, mixed(half))});
    });
  }

  Stmt EachVector(absl::FunctionRef<Stmt(const Expr& row, const Expr& lane)> body) const {
    return loop::Unrolled("row", side_, [&](const Expr& row) {
      return loop::For("lane", side_, LoopKind::kVectorized,
                       [&](const Expr& lane) { return body(row, lane); });
    });
  }

  te::Tensor output_;
  Expr body_;
  Crossing crossing_;
  int64_t side_;
};

}  // namespace

Stmt BuildTranspose(const te::Tensor& output, const CpuModel& cpu) {
  if (output.rank() < 2 || HasReduction(output)) return nullptr;
  const Expr body = OverPlaceholders(output);
  const std::optional<Crossing> crossing = body ? FindCrossing(output, body) : std::nullopt;
  if (!crossing || crossing->load->dtype.is_bool()) return nullptr;
  const auto fits = [&](int64_t side) {
    return loop::AsInt(output->shape[crossing->axis]).value_or(kUsualSide) >= side &&
           loop::AsInt(output->shape.back()).value_or(kUsualSide) >= side;
  };
  int64_t side = std::min(cpu.Lanes(crossing->load->dtype), cpu.Lanes(kUInt32));
  if (!fits(side)) side = std::min(side, kUsualSide);
  if (!fits(side)) return nullptr;
  return TransposeBuilder(output, body, *crossing, side).Build();
}

}  // namespace tenon::backends
