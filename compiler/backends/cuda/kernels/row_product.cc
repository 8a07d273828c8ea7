// A warp has a few columns, and shares nothing with other warps: each works out the row for itself.
// Its lanes take 16 bytes of the depth in turn, and shuffles add up their sums.

#include "compiler/backends/cuda/kernels/row_product.h"

#include <algorithm>
#include <vector>

#include "compiler/backends/cuda/kernels/ptx.h"
#include "compiler/backends/gpu/loops/primitives.h"
#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/fold.h"
#include "compiler/loop/walk.h"
#include "compiler/tensor/read_graph.h"

namespace tenon::backends {
namespace {

using loop::Buffer;
using loop::CeilDivide;
using loop::Expr;
using loop::Exprs;
using loop::kWarpLanes;
using loop::LoopKind;
using loop::Seq;
using loop::Stmt;
using loop::Unrolled;
using te::Tensor;

constexpr int64_t kWarps = 4;
// A longer row would leave one warp too much to do.
constexpr int64_t kMaxDepth = 16'384;
// The vectors of weights that a lane may have on their way at once.
constexpr int64_t kVectorsInFlight = 16;
// About as many as a large GPU runs together.
constexpr int64_t kEnoughWarps = 2048;
constexpr int64_t kCacheLine = 128;

int64_t Count(const Exprs& shape) { return IntValue(Product(shape)); }

// `expr` in terms of the kernel's parameters and its reductions.
Expr Inlined(const Expr& expr) {
  return te::InlineIf(
      expr, [](const Tensor& read) { return !read.is_placeholder() && !read.reduction(); });
}

// A factor of a product's term, at one column and one position of the depth.
Expr Factor(const Tensor& product, int side, const Expr& column, const Expr& k) {
  Exprs variables = product.axes();
  Exprs values(variables.size(), 0);
  values.back() = column;
  variables.push_back(product.reduction()->axes[0]);
  values.push_back(k);
  return Substitute(Inlined(product.body()->operands[side]), variables, values);
}

Expr WithoutCast(const Expr& expr) {
  return expr->kind == loop::ExprKind::kCast ? expr->operands[0] : expr;
}

bool IsStored(const Expr& expr) {
  return expr->kind == loop::ExprKind::kLoad && Tensor::Of(expr->buffer).is_placeholder();
}

class Builder {
 public:
  Builder(const RowProduct& row, int64_t own)
      : row_(row),
        own_(own),
        columns_(Count(row.output->shape)),
        vectors_(row.depth / row.lanes),
        statistics_(ptx::Registers("statistics", kFloat32, row.statistics.size())),
        sums_(ptx::Registers("sums", kFloat32, std::ssize(row.products) * own)),
        left_(ptx::Registers("left", kFloat32, row.lanes)),
        right_(ptx::Registers("right", kFloat32, row.lanes)) {}

  Stmt Build() const {
    return loop::ForAxis(0, CeilDivide(columns_, kWarps * own_), [&](const Expr& block) {
      return loop::ForAxis(loop::kFirstThreadAxis, kWarps * kWarpLanes, [&](const Expr& thread) {
        const Expr first = (block * kWarps + FloorDiv(thread, kWarpLanes)) * own_;
        const Expr lane = FloorMod(thread, kWarpLanes);
        loop::Stmts steps = {Prefetch(first, lane), loop::Perform(ptx::kAwaitPrevious)};
        for (size_t i = 0; i < row_.statistics.size(); ++i) steps.push_back(Reduce(i, lane));
        return ptx::AllocateAll({statistics_, sums_, left_, right_},
                                Seq({Seq(steps), Multiply(first, lane), Finish(first, lane)}));
      });
    });
  }

 private:
  Expr Column(const Expr& column) const { return Min(column, columns_ - 1); }

  Expr WithStatistics(const Expr& expr) const {
    return Rewrite(expr, [&](const Expr& node) {
      const auto found = std::ranges::find(row_.statistics, node->buffer, &Tensor::buffer);
      return found == row_.statistics.end() ? node
                                            : Load(statistics_, {found - row_.statistics.begin()});
    });
  }

  // The weights start toward the cache while the launch before is still at work.
  Stmt Prefetch(const Expr& first, const Expr& lane) const {
    const int64_t line = kCacheLine / loop::kVectorBytes * row_.lanes;
    loop::Stmts loads;
    for (const Tensor& product : row_.products) {
      loads.push_back(Unrolled("column", own_, [&](const Expr& column) {
        const Expr weight = WithoutCast(
            Factor(product, 1, Column(first + column), Min(lane * line, row_.depth - 1)));
        return ptx::Run("prefetch.global.L2 [$0];", {ptx::GlobalAddress(weight)});
      }));
    }
    return Seq(loads);
  }

  // `body` for each of a lane's vectors. One that lies past the end is the last, and does not
  // exist.
  Stmt ForEachVector(const Expr& lane, int64_t together,
                     absl::FunctionRef<Stmt(const Expr& start, const Expr& exists)> body) const {
    const int64_t rounds = CeilDivide(vectors_, kWarpLanes);
    const int64_t passes = CeilDivide(rounds, together);
    const int64_t unrolled = CeilDivide(rounds, passes);
    return For("pass", passes, LoopKind::kSerial, [&](const Expr& pass) {
      return Unrolled("round", unrolled, [&](const Expr& round) {
        const Expr vector = (pass * unrolled + round) * kWarpLanes + lane;
        return body(Min(vector, vectors_ - 1) * row_.lanes, Lt(vector, vectors_));
      });
    });
  }

  Stmt Fetch(const Buffer& to, const Expr& start,
             absl::FunctionRef<Expr(const Expr&)> value) const {
    return For("k", row_.lanes, LoopKind::kVectorized,
               [&](const Expr& k) { return Store(to, {k}, WithStatistics(value(start + k))); });
  }

  static Stmt OverLanes(const Buffer& buffer, const Expr& index, const te::Combiner& combine) {
    const Expr own = Load(buffer, {index});
    loop::Stmts steps;
    for (int64_t mask = kWarpLanes / 2; mask > 0; mask /= 2) {
      const Expr other = loop::PrimitiveCall(loop::kShuffleXor, kFloat32, {own, mask});
      steps.push_back(Store(buffer, {index}, combine({own}, {other})[0]));
    }
    return Seq(steps);
  }

  Stmt Reduce(size_t number, const Expr& lane) const {
    const Tensor& tensor = row_.statistics[number];
    const te::Reduction& reduction = *tensor.reduction();
    const Expr term = Substitute(Inlined(tensor.body()), tensor.axes(), Exprs(tensor.rank(), 0));
    const Expr total = Load(statistics_, {number});
    const Stmt own =
        ForEachVector(lane, kVectorsInFlight / 2, [&](const Expr& start, const Expr& exists) {
          Expr more = total;
          for (int64_t k = 0; k < row_.lanes; ++k)
            more = reduction.combiner({more}, {Load(left_, {k})})[0];
          const auto value = [&](const Expr& k) {
            return Substitute(term, reduction.axes, Unflatten(k, reduction.extents));
          };
          return Seq({Fetch(left_, start, value),
                      Store(statistics_, {number}, Select(exists, more, total))});
        });
    return Seq({Store(statistics_, {number}, reduction.combiner.identities[0]), own,
                OverLanes(statistics_, number, reduction.combiner)});
  }

  Stmt Multiply(const Expr& first, const Expr& lane) const {
    const int64_t count = IntValue(sums_->shape[0]);
    const auto add = [&](size_t number, const Expr& start, const Expr& exists) {
      const Tensor& product = row_.products[number];
      const Stmt left =
          Fetch(left_, start, [&](const Expr& k) { return Factor(product, 0, 0, k); });
      return Seq({left, Unrolled("column", own_, [&](const Expr& column) {
                    const Expr sum = Load(sums_, {number * own_ + column});
                    Expr more = sum;
                    for (int64_t k = 0; k < row_.lanes; ++k)
                      more = Fma(Load(left_, {k}), Load(right_, {k}), more);
                    const auto weight = [&](const Expr& k) {
                      return Factor(product, 1, Column(first + column), k);
                    };
                    return Seq({Fetch(right_, start, weight),
                                Store(sums_, sum->operands, Select(exists, more, sum))});
                  })});
    };
    const Stmt own = ForEachVector(lane, std::max<int64_t>(kVectorsInFlight / count, 1),
                                   [&](const Expr& start, const Expr& exists) {
                                     loop::Stmts steps;
                                     for (size_t i = 0; i < row_.products.size(); ++i)
                                       steps.push_back(add(i, start, exists));
                                     return Seq(steps);
                                   });
    const te::Combiner sum = te::Combiner::Of(te::Reducer::kSum, kFloat32);
    return Seq({ptx::Fill(sums_, 0), own,
                Unrolled("sum", count, [&](const Expr& i) { return OverLanes(sums_, i, sum); })});
  }

  // Each of the first lanes finishes one column.
  Stmt Finish(const Expr& first, const Expr& lane) const {
    const Tensor& output = row_.output;
    Exprs index(output.rank(), 0);
    index.back() = Column(first + Min(lane, own_ - 1));
    const Expr value = Rewrite(Inlined(output(index)), [&](const Expr& node) {
      const auto product = std::ranges::find(row_.products, node->buffer, &Tensor::buffer);
      if (product == row_.products.end()) return node;
      const int64_t start = (product - row_.products.begin()) * own_;
      Expr sum = Load(sums_, {start});
      for (int64_t i = 1; i < own_; ++i) sum = Select(Eq(lane, i), Load(sums_, {start + i}), sum);
      return sum;
    });
    return Let("value", WithStatistics(value), [&](const Expr& own) {
      return If(And(Lt(lane, own_), Lt(first + lane, columns_)),
                Store(output.buffer(), index, own));
    });
  }

  const RowProduct& row_;
  const int64_t own_;  // The columns of a warp.
  const int64_t columns_;
  const int64_t vectors_;  // In the depth.
  const Buffer statistics_;
  const Buffer sums_;
  const Buffer left_;
  const Buffer right_;
};

// Whether the products are read by the output alone, and each at the output's own element.
bool AreReadInPlace(const RowProduct& row) {
  const auto reads = [&](const Expr& expr, absl::FunctionRef<bool(const Expr&)> how) {
    return Any(Inlined(expr), [&](const Expr& node) {
      return std::ranges::count(row.products, node->buffer, &Tensor::buffer) > 0 && how(node);
    });
  };
  const auto reads_any = [&](const Tensor& each) {
    return reads(each.body(), [](const Expr&) { return true; });
  };
  const Exprs& axes = row.output.axes();
  return std::ranges::none_of(row.statistics, reads_any) &&
         std::ranges::none_of(row.products, reads_any) &&
         !reads(row.output(axes),
                [&](const Expr& load) { return !load->operands.back().Is(axes.back()); });
}

}  // namespace

bool RowProduct::Takes(DType dtype, int64_t depth) {
  return (dtype.is_half() || dtype == kFloat32) && depth > 0 && depth <= kMaxDepth &&
         depth * dtype.bytes() % loop::kVectorBytes == 0;
}

std::optional<RowProduct> RowProduct::Of(const Kernel& kernel) {
  if (kernel.has_open_extents() || kernel.is_empty() || kernel.own_loops() != nullptr ||
      kernel.output().rank() == 0)
    return std::nullopt;
  RowProduct row{.output = kernel.output()};
  const int64_t columns = IntValue(row.output->shape.back());
  for (const Kernel::Step& step : kernel.steps()) {
    if (step.call->op().fusion < graph::Fusion::kWindow) continue;
    if (!step.call->Calls(graph::Role::kTransposedProduct)) return std::nullopt;
    const DType dtype = step.call->dtype();
    const int64_t depth = TermCount(step.result);
    const int64_t lanes = loop::kVectorBytes / dtype.bytes();
    if (!Takes(dtype, step.call->operands[0]->shape().back()) ||
        Count(step.result->shape) != columns || IntValue(step.result->shape.back()) != columns ||
        !IsStored(WithoutCast(Factor(step.result, 1, 0, 0))) ||
        (!row.products.empty() && (depth != row.depth || lanes != row.lanes)))
      return std::nullopt;
    row.products.push_back(step.result);
    row.depth = depth;
    row.lanes = lanes;
  }
  if (row.products.empty() || row.products.size() > 2 || Count(row.output->shape) != columns)
    return std::nullopt;
  for (const Tensor& tensor : te::PostOrder({row.output})) {
    if (!tensor.reduction() || std::ranges::count(row.products, tensor) > 0) continue;
    if (tensor->dtype != kFloat32 || Count(tensor->shape) != 1 ||
        Count(tensor.reduction()->extents) != row.depth)
      return std::nullopt;
    row.statistics.push_back(tensor);
  }
  return AreReadInPlace(row) ? std::optional(row) : std::nullopt;
}

Stmt RowProduct::Build(Knobs& knobs) const {
  int64_t own = 1;
  while (own < 8 && Count(output->shape) >= 2 * own * kEnoughWarps) own *= 2;
  return Builder(*this, knobs.Choose("columns", own, {1, 2, 4, 8})).Build();
}

}  // namespace tenon::backends
