// The probabilities of classes from those of their pairs, as LIBSVM finds them.
//
// With r[i, j] for the chance that class i beats class j, it minimises the sum over pairs of
// (r[j, i] p[i] - r[i, j] p[j])^2, which is p'Qp, by updating one probability at a time. It stops
// well before that converges, so only the same iteration gives the same numbers.

#include <cstdint>
#include <utility>

#include "base/status.h"
#include "compiler/ops/loop_writer.h"
#include "compiler/ops/registry.h"

namespace tenon::ops {
namespace {

using graph::ComputeQuery;
using graph::SymbolicType;
using loop::Buffer;
using loop::Expr;

constexpr int64_t kMaxClasses = 4096;
constexpr int64_t kMaxSweeps = 100;
// Divided by the number of classes, this bounds how far each element of Qp ends from p'Qp.
constexpr double kTolerance = 0.005;

absl::StatusOr<SymbolicType> InferCouple(const graph::TypeQuery& query) {
  const SymbolicType& pairs = query.arguments[0];
  if (pairs.dtype != kFloat32 && pairs.dtype != kFloat64)
    return InputError("it takes float32 or float64");
  const int64_t classes = pairs.rank() == 3 ? AsInt(pairs.shape[1]).value_or(0) : 0;
  if (classes < 2 || classes > kMaxClasses || AsInt(pairs.shape[2]) != classes)
    return InputError("it takes a stack of square matrices, for 2 to ", kMaxClasses, " classes");
  return SymbolicType{pairs.dtype, {pairs.shape[0], classes}};
}

// Writes the loops for one row.
class Coupler {
 public:
  Coupler(const ComputeQuery& query, Expr row, LoopWriter& code)
      : pairs_(query.arguments[0]),
        row_(std::move(row)),
        classes_(IntValue(query.shape[1])),
        zero_(loop::Constant(query.dtype, 0)),
        code_(code),
        p_(code.Array("p", query.dtype, classes_)),
        qp_(code.Array("qp", query.dtype, classes_)),
        diagonal_(code.Array("diagonal", query.dtype, classes_)),
        pqp_(code.Local("pqp", zero_)) {}

  void Write(const Buffer& result) {
    Each([&](const Expr& i) {
      code_.Store(p_, i, PerClass(1));
      const auto square = [&](const Expr& j) { return Select(Eq(i, j), zero_, R(j, i) * R(j, i)); };
      code_.Store(diagonal_, i, Sum(square));
    });
    const Cell goes_on = code_.Local("goes_on", loop::Bool(true));
    code_.For("sweep", kMaxSweeps, [&](const Expr& /*sweep*/) {
      code_.If(*goes_on, [&] {
        code_.Set(goes_on, IsFarFromLeast());
        code_.If(*goes_on, [&] { Each([&](const Expr& i) { Update(i); }); });
      });
    });
    Each([&](const Expr& i) { code_.Store(result, row_ * classes_ + i, At(p_, i)); });
  }

 private:
  Expr R(const Expr& i, const Expr& j) const { return pairs_({row_, i, j}); }
  Expr Q(const Expr& i, const Expr& j) const {
    return Select(Eq(i, j), At(diagonal_, i), zero_ - R(j, i) * R(i, j));
  }
  Expr PerClass(double total) const { return Like(zero_, total / static_cast<double>(classes_)); }

  void Each(LoopWriter::Body body) { code_.For("i", classes_, body); }
  Expr Sum(absl::FunctionRef<Expr(const Expr&)> term) {
    const Cell sum = code_.Local("sum", zero_);
    Each([&](const Expr& i) { code_.Set(sum, *sum + term(i)); });
    return *sum;
  }

  // It computes Qp and p'Qp afresh, since updates let rounding errors grow.
  Expr IsFarFromLeast() {
    Each([&](const Expr& i) {
      code_.Store(qp_, i, Sum([&](const Expr& j) { return Q(i, j) * At(p_, j); }));
    });
    code_.Set(pqp_, Sum([&](const Expr& i) { return At(p_, i) * At(qp_, i); }));
    const Cell error = code_.Local("error", zero_);
    Each([&](const Expr& i) { code_.Set(error, Max(*error, Abs(At(qp_, i) - *pqp_))); });
    return Not(Lt(*error, PerClass(kTolerance)));
  }

  // Moves one probability, and scales all so that their sum is 1 again.
  void Update(const Expr& i) {
    const Expr change = code_.Let("change", (*pqp_ - At(qp_, i)) / At(diagonal_, i));
    const Expr total = code_.Let("total", Like(zero_, 1) + change);
    const Expr growth = change * (change * At(diagonal_, i) + Like(zero_, 2) * At(qp_, i));
    code_.Set(pqp_, (*pqp_ + growth) / (total * total));
    code_.Store(p_, i, At(p_, i) + change);
    Each([&](const Expr& j) {
      code_.Store(qp_, j, (At(qp_, j) + change * Q(i, j)) / total);
      code_.Store(p_, j, At(p_, j) / total);
    });
  }

  const te::Tensor& pairs_;
  const Expr row_;
  const int64_t classes_;
  const Expr zero_;
  LoopWriter& code_;
  const Buffer p_;
  const Buffer qp_;
  const Buffer diagonal_;  // Of Q.
  const Cell pqp_;
};

loop::Stmt Couple(const ComputeQuery& query, const Buffer& result) {
  LoopWriter code;
  code.Parallel("row", query.shape[0],
                [&](const Expr& row) { Coupler(query, row, code).Write(result); });
  return std::move(code).Finish();
}

}  // namespace

std::vector<graph::Op> CouplingOps() {
  return {
      {
          .name = "couple_pairs",
          .arity = 1,
          .fusion = graph::Fusion::kOpaque,
          .infer = InferCouple,
          .loops = Couple,
      },
  };
}

}  // namespace tenon::ops
