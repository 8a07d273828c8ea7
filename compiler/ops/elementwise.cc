// Operators that compute each element from the elements at the same index, with broadcasting.

#include <optional>
#include <utility>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/formulas.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::ComputeQuery;
using graph::Fusion;
using graph::Op;
using graph::SymbolicType;
using graph::TypeQuery;
using loop::BinaryOp;
using loop::Expr;
using loop::Exprs;
using loop::Intrinsic;

// The dtypes that an operator takes.
struct Domain {
  std::string_view name;
  bool (*contains)(DType dtype);
};

constexpr Domain kAny = {"anything", [](DType) { return true; }};
constexpr Domain kNumbers = {"numbers", [](DType dtype) { return !dtype.is_bool(); }};
constexpr Domain kIntegers = {"integers", [](DType dtype) { return dtype.is_integer(); }};
constexpr Domain kFloats = {"floating-point numbers", [](DType dtype) { return dtype.is_float(); }};
constexpr Domain kBools = {"bools", [](DType dtype) { return dtype.is_bool(); }};

using Formula = std::function<Expr(const Exprs& x)>;

absl::StatusOr<SymbolicType> BroadcastAll(const TypeQuery& query, DType dtype) {
  SymbolicType result{dtype, {}};
  for (const SymbolicType& argument : query.arguments) {
    TENON_ASSIGN_OR_RETURN(result.shape, BroadcastShapes(query, result.shape, argument.shape));
  }
  return result;
}

te::Tensor Apply(const ComputeQuery& query, const Formula& formula) {
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    Exprs elements;
    for (const te::Tensor& argument : query.arguments) {
      elements.push_back(argument(BroadcastIndex(argument->shape, query.shape, index)));
    }
    return formula(elements);
  });
}

// An operator whose arguments share a dtype. The result's dtype is the formula's.
Op Elementwise(std::string_view name, int arity, Domain domain, const Formula& formula) {
  return {
      .name = name,
      .arity = arity,
      .fusion = Fusion::kElementwise,
      .infer = [=](const TypeQuery& query) -> absl::StatusOr<SymbolicType> {
        TENON_RETURN_IF_ERROR(RequireOneDType(query.arguments));
        const DType dtype = query.arguments[0].dtype;
        if (!domain.contains(dtype)) return InputError("it takes ", domain.name);
        const Expr sample = formula(Exprs(arity, loop::Variable("x", dtype)));
        return BroadcastAll(query, sample->dtype);
      },
      .compute = [=](const ComputeQuery& query) { return Apply(query, formula); },
  };
}

Op Binary(std::string_view name, Domain domain, BinaryOp op,
          graph::Role role = graph::Role::kNone) {
  Op record =
      Elementwise(name, 2, domain, [=](const Exprs& x) { return loop::Binary(op, x[0], x[1]); });
  record.role = role;
  return record;
}

Op Function(std::string_view name, int arity, Intrinsic intrinsic) {
  return Elementwise(name, arity, kFloats, [=](const Exprs& x) { return Call(intrinsic, x); });
}

// A formula of several steps, none of which may round to float16 or bfloat16.
Op Composed(std::string_view name, Expr (*formula)(const Expr&)) {
  return Elementwise(name, 1, kFloats, [=](const Exprs& x) {
    const DType dtype = x[0]->dtype;
    return loop::Cast(dtype, formula(loop::Cast(dtype.is_half() ? kFloat32 : dtype, x[0])));
  });
}

// From -0, so that the negative of 0.0 is -0.0.
Expr Negative(const Expr& x) { return Like(x, -0.0) - x; }

Expr Sigmoid(const Expr& x) {
  return Like(x, 1) / (Like(x, 1) + Call(Intrinsic::kExp, {Negative(x)}));
}

Expr FloorDivide(const Expr& a, const Expr& b) {
  return a->dtype.is_float() ? Call(Intrinsic::kFloor, {a / b}) : FloorDiv(a, b);
}

// Multiplies for the exponents 1, 2 and 3.
Built SimplifyPower(const graph::Expr& call) {
  const graph::Expr& x = call->operands[0];
  if (x->type != call->type) return call;
  const Builder build(call->origin);
  const std::optional<double> exponent = graph::ScalarOf(call->operands[1]);
  if (exponent == 1) return x;
  if (exponent == 2) return build("multiply", {x, x});
  if (exponent == 3) return build("multiply", {build("multiply", {x, x}), x});
  return call;
}

Op Power() {
  Op record = Function("power", 2, Intrinsic::kPow);
  record.simplify = SimplifyPower;
  return record;
}

Op Cast() {
  return {
      .name = "cast",
      .arity = 1,
      .fusion = Fusion::kElementwise,
      .role = graph::Role::kConvert,
      .attributes = {{.name = "dtype", .initial = "", .required = true}},
      .infer = [](const TypeQuery& query) -> absl::StatusOr<SymbolicType> {
        TENON_ASSIGN_OR_RETURN(const DType dtype, ParseDType(query.attributes.Text("dtype")));
        return SymbolicType{dtype, query.arguments[0].shape};
      },
      .compute =
          [](const ComputeQuery& query) {
            return Apply(query, [&](const Exprs& x) { return loop::Cast(query.dtype, x[0]); });
          },
      .simplify = DropIfSameType,
  };
}

Op Where() {
  return {
      .name = "where",
      .arity = 3,
      .fusion = Fusion::kElementwise,
      .infer = [](const TypeQuery& query) -> absl::StatusOr<SymbolicType> {
        const std::vector<SymbolicType>& types = query.arguments;
        if (!types[0].dtype.is_bool()) return InputError("its condition must be bool");
        TENON_RETURN_IF_ERROR(RequireOneDType({types[1], types[2]}));
        return BroadcastAll(query, types[1].dtype);
      },
      .compute =
          [](const ComputeQuery& query) {
            return Apply(query, [](const Exprs& x) { return Select(x[0], x[1], x[2]); });
          },
  };
}

}  // namespace

std::vector<Op> ElementwiseOps() {
  return {
      Binary("add", kNumbers, BinaryOp::kAdd, graph::Role::kShift),
      Binary("subtract", kNumbers, BinaryOp::kSub),
      Binary("multiply", kNumbers, BinaryOp::kMul, graph::Role::kScale),
      Binary("divide", kNumbers, BinaryOp::kDiv),
      Elementwise("floor_divide", 2, kNumbers,
                  [](const Exprs& x) { return FloorDivide(x[0], x[1]); }),
      Elementwise("mod", 2, kNumbers,
                  [](const Exprs& x) {
                    return x[0]->dtype.is_float() ? formulas::Remainder(x[0], x[1])
                                                  : loop::Binary(BinaryOp::kMod, x[0], x[1]);
                  }),
      Binary("floor_mod", kIntegers, BinaryOp::kFloorMod),
      Binary("minimum", kNumbers, BinaryOp::kMin),
      Binary("maximum", kNumbers, BinaryOp::kMax),
      Elementwise("negative", 1, kNumbers, [](const Exprs& x) { return Negative(x[0]); }),
      Elementwise("abs", 1, kNumbers, [](const Exprs& x) { return Abs(x[0]); }),
      Elementwise("nn.relu", 1, kNumbers, [](const Exprs& x) { return Max(x[0], Like(x[0], 0)); }),

      Function("ceil", 1, Intrinsic::kCeil),
      Function("floor", 1, Intrinsic::kFloor),
      Function("round", 1, Intrinsic::kRound),
      Function("sin", 1, Intrinsic::kSin),
      Function("cos", 1, Intrinsic::kCos),
      Function("sqrt", 1, Intrinsic::kSqrt),
      Function("exp", 1, Intrinsic::kExp),
      Function("log", 1, Intrinsic::kLog),
      Function("erf", 1, Intrinsic::kErf),
      Function("tanh", 1, Intrinsic::kTanh),
      Power(),
      Composed("sigmoid", Sigmoid),
      Composed("tan", formulas::Tan),
      Composed("asin", formulas::Asin),
      Composed("acos", formulas::Acos),
      Composed("atan", formulas::Atan),
      Composed("sinh", formulas::Sinh),
      Composed("cosh", formulas::Cosh),
      Composed("asinh", formulas::Asinh),
      Composed("acosh", formulas::Acosh),
      Composed("atanh", formulas::Atanh),
      Composed("log1p", formulas::Log1p),

      Binary("bitwise_and", kIntegers, BinaryOp::kAnd),
      Binary("bitwise_or", kIntegers, BinaryOp::kOr),
      Binary("bitwise_xor", kIntegers, BinaryOp::kXor),
      Elementwise("bitwise_not", 1, kIntegers,
                  [](const Exprs& x) {
                    return loop::Binary(BinaryOp::kXor, x[0], loop::IntConstant(x[0]->dtype, -1));
                  }),
      Binary("left_shift", kIntegers, BinaryOp::kShiftLeft),
      Binary("right_shift", kIntegers, BinaryOp::kShiftRight),

      Binary("equal", kAny, BinaryOp::kEq),
      Binary("not_equal", kAny, BinaryOp::kNe),
      Binary("less", kNumbers, BinaryOp::kLt),
      Binary("less_equal", kNumbers, BinaryOp::kLe),
      Elementwise("greater", 2, kNumbers, [](const Exprs& x) { return Lt(x[1], x[0]); }),
      Elementwise("greater_equal", 2, kNumbers, [](const Exprs& x) { return Le(x[1], x[0]); }),
      Elementwise("isnan", 1, kFloats, [](const Exprs& x) { return Ne(x[0], x[0]); }),

      Binary("logical_and", kBools, BinaryOp::kAnd),
      Binary("logical_or", kBools, BinaryOp::kOr),
      Binary("logical_xor", kBools, BinaryOp::kNe),
      Elementwise("logical_not", 1, kBools, [](const Exprs& x) { return Not(x[0]); }),

      Cast(),
      Where(),
  };
}

}  // namespace tenon::ops
