#include "compiler/loop/operations.h"

#include <algorithm>
#include <map>
#include <span>
#include <string>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/text/spelling.h"

namespace tenon::loop {
namespace {

// The element types that an operation takes.
struct Domain {
  std::string_view name;
  bool (*holds)(DType dtype);
};

constexpr Domain kAnything = {"numbers or bools", [](DType dtype) { return dtype != kHandle; }};
constexpr Domain kNumbers = {"numbers",
                             [](DType dtype) { return dtype.is_integer() || dtype.is_float(); }};
constexpr Domain kIntegers = {"integers", [](DType dtype) { return dtype.is_integer(); }};
constexpr Domain kFloats = {"floats", [](DType dtype) { return dtype.is_float(); }};
constexpr Domain kBools = {"bools", [](DType dtype) { return dtype.is_bool(); }};
constexpr Domain kBits = {"integers or bools",
                          [](DType dtype) { return dtype.is_integer() || dtype.is_bool(); }};

constexpr size_t kOneOrMore = 0;

// What it builds: one node, or else what `compose` does. That gets operands of one type.
struct Operation {
  std::string_view name;
  size_t arity;
  Domain domain;
  ExprKind kind{};
  BinaryOp op{};
  Intrinsic intrinsic{};
  Expr (*compose)(const Exprs& operands) = nullptr;
};

constexpr Operation Of(std::string_view name, BinaryOp op, Domain domain, size_t arity = 2) {
  return {.name = name, .arity = arity, .domain = domain, .kind = ExprKind::kBinary, .op = op};
}

constexpr Operation Of(std::string_view name, Intrinsic intrinsic, size_t arity = 1,
                       Domain domain = kFloats, Expr (*compose)(const Exprs&) = nullptr) {
  return {name, arity, domain, ExprKind::kCall, {}, intrinsic, compose};
}

constexpr Operation Of(std::string_view name, Domain domain, Expr (*compose)(const Exprs&)) {
  return {.name = name, .arity = 1, .domain = domain, .compose = compose};
}

Expr One(const Expr& like) { return IntConstant(like->dtype, 1); }

// Unlike a difference from 0, the product gives a float's zero the other sign.
Expr Negative(const Exprs& x) { return x[0] * IntConstant(x[0]->dtype, -1); }

Expr IsNan(const Exprs& x) {
  const DType dtype = x[0]->dtype;
  if (!dtype.is_float()) return Broadcast(Bool(false), dtype.lanes);
  return Call(Intrinsic::kIsNan, {dtype.bits < 32 ? Cast(kFloat32, x[0]) : x[0]});
}

Expr Invert(const Exprs& x) {
  return x[0]->dtype.is_bool() ? Not(x[0]) : Call(Intrinsic::kBitwiseNot, x);
}

Expr Rsqrt(const Exprs& x) { return One(x[0]) / Call(Intrinsic::kSqrt, x); }

Expr Sigmoid(const Exprs& x) {
  return One(x[0]) / (One(x[0]) + Call(Intrinsic::kExp, {Negative(x)}));
}

// Where several make one node, the first is the one that OperationName gives.
constexpr Operation kOperations[] = {
    Of("add", BinaryOp::kAdd, kNumbers),
    Of("subtract", BinaryOp::kSub, kNumbers),
    Of("multiply", BinaryOp::kMul, kNumbers),
    Of("divide", BinaryOp::kDiv, kNumbers),
    Of("true_divide", BinaryOp::kDiv, {"floats (// divides integers)", kFloats.holds}),
    Of("mod", BinaryOp::kMod, kIntegers),
    Of("floor_divide", BinaryOp::kFloorDiv, kIntegers),
    Of("floor_mod", BinaryOp::kFloorMod, kIntegers),
    Of("minimum", BinaryOp::kMin, kAnything),
    Of("maximum", BinaryOp::kMax, kAnything),
    Of("equal", BinaryOp::kEq, kAnything),
    Of("not_equal", BinaryOp::kNe, kAnything),
    Of("less", BinaryOp::kLt, kAnything),
    Of("less_equal", BinaryOp::kLe, kAnything),
    Of("greater", BinaryOp::kGt, kAnything),
    Of("greater_equal", BinaryOp::kGe, kAnything),
    Of("and", BinaryOp::kAnd, kBits),
    Of("or", BinaryOp::kOr, kBits),
    Of("xor", BinaryOp::kXor, kBits),
    Of("all", BinaryOp::kAnd, kBools, kOneOrMore),
    Of("any", BinaryOp::kOr, kBools, kOneOrMore),
    Of("shift_left", BinaryOp::kShiftLeft, kIntegers),
    Of("shift_right", BinaryOp::kShiftRight, kIntegers),
    Of("not", Intrinsic::kBitwiseNot, 1, kBits, Invert),
    Of("abs", Intrinsic::kAbs, 1, kNumbers, [](const Exprs& x) { return Abs(x[0]); }),
    Of("isnan", Intrinsic::kIsNan, 1, kAnything, IsNan),
    Of("ceil", Intrinsic::kCeil),
    Of("floor", Intrinsic::kFloor),
    Of("round", Intrinsic::kRound),
    Of("trunc", Intrinsic::kTrunc),
    Of("sqrt", Intrinsic::kSqrt),
    Of("sin", Intrinsic::kSin),
    Of("cos", Intrinsic::kCos),
    Of("exp", Intrinsic::kExp),
    Of("log", Intrinsic::kLog),
    Of("erf", Intrinsic::kErf),
    Of("tanh", Intrinsic::kTanh),
    Of("power", Intrinsic::kPow, 2),
    Of("copysign", Intrinsic::kCopySign, 2),
    Of("fma", Intrinsic::kFma, 3),
    Of("negative", kNumbers, Negative),
    Of("rsqrt", kFloats, Rsqrt),
    Of("sigmoid", kFloats, Sigmoid),
    {"select", 3, kAnything, ExprKind::kSelect},
    Of("if_then_else", Intrinsic::kIfThenElse, 3, kAnything),
    {"cast", 1, kAnything, ExprKind::kCast},
    Of("reinterpret", Intrinsic::kReinterpret, 1, kNumbers),
    {"broadcast", 1, kAnything, ExprKind::kBroadcast},
    {"ramp", 2, kIntegers, ExprKind::kRamp},
};

// Does integer arithmetic again in 64 bits.
class Widener {
 public:
  // Null unless `expr` is made of constants and indices alone.
  Expr Exactly(const Expr& expr) {
    if (expr->dtype == kIndex) return expr;
    if (!expr->dtype.is_signed() || expr->dtype.lanes != 1 || expr->dtype.bits < 32) return {};
    if (expr->kind == ExprKind::kInt) return expr->integer;
    const auto [entry, is_new] = done_.try_emplace(expr.get());
    if (is_new) entry->second = Rebuild(expr);
    return entry->second;
  }

  // What is not such arithmetic is cast.
  Expr Anyhow(const Expr& expr) {
    if (Expr exact = Exactly(expr)) return exact;
    const bool is_sum = IsBinary(expr, BinaryOp::kAdd) || IsBinary(expr, BinaryOp::kSub);
    if (!is_sum || expr->dtype != kInt32 ||
        !(Exactly(expr->operands[0]) || Exactly(expr->operands[1]))) {
      return Cast(kIndex, expr);
    }
    // An offset from data keeps its loop's variable in sight.
    return Binary(expr->op, Anyhow(expr->operands[0]), Anyhow(expr->operands[1]));
  }

 private:
  Expr Rebuild(const Expr& expr) {
    const Exprs& operands = expr->operands;
    if (expr->kind == ExprKind::kCast) {
      const bool is_index =
          operands[0]->dtype == kIndex && operands[0]->kind == ExprKind::kVariable;
      return is_index ? operands[0] : Expr();
    }
    const bool chooses = expr->kind == ExprKind::kSelect || IsCall(expr, Intrinsic::kIfThenElse);
    if (!chooses && (expr->kind != ExprKind::kBinary || expr->op > BinaryOp::kMax)) return {};
    Exprs wide = operands;
    for (size_t i = chooses ? 1 : 0; i < wide.size(); ++i) {
      if (!(wide[i] = Exactly(operands[i]))) return {};
    }
    return WithOperands(expr, std::move(wide));
  }

  std::map<const ExprNode*, Expr> done_;
};

Expr CastValue(DType element, const Expr& value) {
  const Expr index = element == kIndex ? Widener().Exactly(value) : Expr();
  return index ? index : Cast(element, value);
}

// The element type that both become.
DType Promote(DType a, DType b) {
  if (a.is_float() != b.is_float()) return a.is_float() ? a : b;
  if (a.is_bool() || b.is_bool()) return a.is_bool() ? b : a;
  if (a.bits != b.bits) return a.bits > b.bits ? a : b;
  if (a.is_float()) return a == b ? a : kFloat32;
  return a.is_signed() ? b : a;
}

bool Fits(const Expr& number, DType dtype) {
  if (dtype.is_float()) return true;
  if (!dtype.is_integer() || number->kind != ExprKind::kInt) return false;
  return WrapTo(dtype, number->integer) == number->integer &&
         (dtype.is_signed() || number->integer >= 0);
}

// The operands in one type.
absl::StatusOr<Exprs> Unify(std::string_view name, std::span<const Operand> operands) {
  std::optional<DType> element;
  int64_t lanes = 1;
  const auto include = [&](DType dtype) { element = Promote(element.value_or(dtype), dtype); };
  for (const auto& [expr, is_bare] : operands) {
    if (expr->dtype == kHandle) return InputError(name, " cannot take a handle");
    if (!is_bare) include(expr->dtype.element());
    if (lanes > 1 && expr->dtype.lanes > 1 && expr->dtype.lanes != lanes) {
      return InputError(name, " is given vectors of ", lanes, " and ", expr->dtype.lanes, " lanes");
    }
    lanes = std::max<int64_t>(lanes, expr->dtype.lanes);
  }
  for (const Operand& operand : operands) {
    if (operand.is_bare && !(element && Fits(operand.expr, *element)))
      include(operand.Alone()->dtype);
  }
  Exprs unified;
  for (const Operand& operand : operands) {
    unified.push_back(Broadcast(CastValue(*element, operand.expr), lanes));
  }
  return unified;
}

// What only a constant second operand can show to be wrong.
absl::Status CheckConstant(BinaryOp op, const Expr& operand) {
  const DType dtype = operand->dtype.element();
  const std::optional<int64_t> value =
      AsInt(operand->kind == ExprKind::kBroadcast ? operand->operands[0] : operand);
  if (op >= BinaryOp::kDiv && op <= BinaryOp::kFloorMod && value == 0) {
    return InputError("it divides by zero");
  }
  if (op >= BinaryOp::kShiftLeft && value && (*value < 0 || *value >= dtype.bits)) {
    return InputError(dtype, " cannot be shifted by ", *value, " bits");
  }
  return absl::OkStatus();
}

absl::StatusOr<Expr> Choose(const Operation& operation, const Expr& condition, const Exprs& sides) {
  const bool is_lazy = operation.kind == ExprKind::kCall;
  const int64_t lanes = condition->dtype.lanes;
  const int64_t side_lanes = sides[0]->dtype.lanes;
  if (!condition->dtype.is_bool() ||
      (lanes > 1 && (is_lazy || (side_lanes > 1 && side_lanes != lanes)))) {
    return InputError("the condition of ", operation.name, " must be bool, not ", condition->dtype);
  }
  return is_lazy ? IfThenElse(condition, sides[0], sides[1])
                 : Select(condition, sides[0], sides[1]);
}

// The operations that are told the type of their result.
absl::StatusOr<Expr> Convert(const Operation& operation, const Exprs& operands, DType dtype) {
  const Expr& value = operands[0];
  const DType from = value->dtype;
  const bool reinterprets = operation.kind == ExprKind::kCall;
  const bool suits =
      reinterprets ? kNumbers.holds(dtype) && dtype.bits == from.bits : dtype != kHandle;
  if (!suits ||
      (from.lanes > 1 && (from.lanes != dtype.lanes || operation.kind == ExprKind::kRamp))) {
    return InputError(operation.name, " cannot make ", dtype, " of ", from);
  }
  const DType element = dtype.element();
  if (operation.kind != ExprKind::kRamp) {
    return Broadcast(reinterprets ? Reinterpret(element, value) : CastValue(element, value),
                     dtype.lanes);
  }
  if (!element.is_integer()) return InputError("a ramp is of integers, not ", element);
  return Ramp(Cast(element, value), Cast(element, operands[1]), dtype.lanes);
}

}  // namespace

Expr Operand::Alone() const {
  if (!is_bare) return expr;
  if (expr->dtype.is_float()) return Cast(kFloat32, expr);
  return Fits(expr, kInt32) ? Cast(kInt32, expr) : expr;
}

absl::StatusOr<DType> ParseValueType(std::string_view name) {
  if (name == "handle") return kHandle;
  const size_t cross = name.rfind('x');
  int64_t lanes = 1;
  if (cross != name.npos && absl::SimpleAtoi(name.substr(cross + 1), &lanes)) {
    if (lanes < 1 || lanes > kMaxLanes)
      return InputError("a vector has 1 to ", kMaxLanes, " lanes");
    name = name.substr(0, cross);
  }
  if (name == "int") name = "int32";
  if (name == "float") name = "float32";
  TENON_ASSIGN_OR_RETURN(const DType element, name == "uint1" ? kBool : ParseDType(name));
  return element.WithLanes(lanes);
}

absl::StatusOr<Expr> Apply(std::string_view name, const std::vector<Operand>& operands,
                           std::optional<DType> dtype) {
  const Operation* operation = std::ranges::find(kOperations, name, &Operation::name);
  if (operation == std::end(kOperations)) {
    std::vector<std::string_view> known;
    for (const Operation& each : kOperations) known.push_back(each.name);
    return InputError("there is no operation \"", name, "\"", DidYouMean(name, known));
  }
  if (operation->arity == kOneOrMore ? operands.empty() : operands.size() != operation->arity) {
    return InputError(name, " takes ", std::max<size_t>(operation->arity, 1),
                      operation->arity == kOneOrMore ? " or more" : "", " operands, not ",
                      operands.size());
  }
  const bool chooses =
      operation->kind == ExprKind::kSelect || operation->intrinsic == Intrinsic::kIfThenElse;
  TENON_ASSIGN_OR_RETURN(Exprs unified, Unify(name, std::span(operands).subspan(chooses ? 1 : 0)));
  if (!operation->domain.holds(unified[0]->dtype)) {
    return InputError(name, " takes ", operation->domain.name, ", not ", unified[0]->dtype);
  }

  if (operation->compose != nullptr) return operation->compose(unified);
  if (chooses) return Choose(*operation, operands[0].expr, unified);
  if (operation->kind == ExprKind::kBinary) {
    TENON_RETURN_IF_ERROR(CheckConstant(operation->op, unified.back()));
    Expr result = unified[0];
    for (size_t i = 1; i < unified.size(); ++i) result = Binary(operation->op, result, unified[i]);
    return result;
  }
  if (operation->kind == ExprKind::kCall && operation->intrinsic != Intrinsic::kReinterpret) {
    return Call(operation->intrinsic, unified);
  }
  if (!dtype) return InputError(name, " needs a dtype");
  // A bare number must not be rounded on its way to a wider type.
  if (operation->kind == ExprKind::kCast) unified[0] = operands[0].expr;
  return Convert(*operation, unified, *dtype);
}

std::string_view OperationName(const Expr& expr) {
  if (expr->operands.empty()) return {};
  for (const Operation& operation : kOperations) {
    if (operation.kind == expr->kind && operation.op == expr->op &&
        operation.intrinsic == expr->intrinsic) {
      return operation.name;
    }
  }
  return {};
}

absl::StatusOr<Expr> AsIndex(const Operand& value) {
  if (value.expr->dtype.is_integer()) return Widener().Anyhow(value.expr);
  return InputError("an index or an extent must be an integer, not ", value.Alone()->dtype);
}

Expr CompareAsIndices(const Expr& node) {
  if (node->kind != ExprKind::kBinary || node->op < BinaryOp::kEq || node->op > BinaryOp::kGe) {
    return node;
  }
  Widener widener;
  const Expr a = widener.Exactly(node->operands[0]);
  const Expr b = widener.Exactly(node->operands[1]);
  return a && b ? Desugar(Binary(node->op, a, b)) : node;
}

}  // namespace tenon::loop
