#include "compiler/loop/expr.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <set>

#include "absl/hash/hash.h"
#include "absl/log/check.h"
#include "compiler/loop/fold.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

Expr Make(ExprNode node) {
  if (Expr constant = Fold(node)) return constant;
  const auto shared = std::make_shared<ExprNode>(std::move(node));
  const void* identity = shared->buffer.get();
  if (shared->kind == ExprKind::kVariable) identity = shared.get();
  shared->hash = absl::HashOf(shared->kind, shared->op, shared->intrinsic, shared->integer,
                              std::bit_cast<uint64_t>(shared->real), identity);
  for (const Expr& operand : shared->operands) {
    shared->hash = absl::HashOf(shared->hash, operand->hash);
  }
  return Expr(shared);
}

// Broadcasts the scalars among `operands` to the lanes of the others, and returns those lanes.
int64_t MatchLanes(Exprs& operands) {
  int64_t lanes = 1;
  for (const Expr& operand : operands) lanes = std::max<int64_t>(lanes, operand->dtype.lanes);
  for (Expr& operand : operands) operand = Broadcast(operand, lanes);
  return lanes;
}

// What `a op b` equals when one side is an integer identity or absorbs the other. Otherwise null.
Expr ApplyIdentity(BinaryOp op, const Expr& a, const Expr& b) {
  const std::optional<int64_t> left = AsInt(a);
  const std::optional<int64_t> right = AsInt(b);
  const bool is_bool = a->dtype.is_bool();
  const bool neutral_is_zero = op == BinaryOp::kAdd || op == BinaryOp::kOr;
  const bool neutral_is_one = op == BinaryOp::kMul || (op == BinaryOp::kAnd && is_bool);
  if (neutral_is_zero || neutral_is_one) {
    const int64_t neutral = neutral_is_one ? 1 : 0;
    if (left == neutral) return b;
    if (right == neutral) return a;
    if (neutral_is_one || is_bool) {
      if (left == 1 - neutral) return a;
      if (right == 1 - neutral) return b;
    }
  }
  if (op == BinaryOp::kSub && right == 0) return a;
  if (op == BinaryOp::kFloorDiv && right == 1) return a;
  if (op == BinaryOp::kFloorMod && right == 1) return IntConstant(a->dtype, 0);
  return {};
}

// `proven` keeps the comparison of two DAGs from walking every path through them.
bool EqualNodes(const ExprNode* a, const ExprNode* b,
                std::set<std::pair<const ExprNode*, const ExprNode*>>& proven) {
  if (a == b) return true;
  if (a->hash != b->hash || a->kind != b->kind || a->kind == ExprKind::kVariable ||
      a->dtype != b->dtype || a->op != b->op || a->intrinsic != b->intrinsic ||
      a->integer != b->integer || a->buffer != b->buffer || a->name != b->name ||
      std::bit_cast<uint64_t>(a->real) != std::bit_cast<uint64_t>(b->real)) {
    return false;
  }
  if (a->operands.empty() || !proven.emplace(a, b).second) return true;
  return std::ranges::equal(a->operands, b->operands, [&](const Expr& x, const Expr& y) {
    return EqualNodes(x.get(), y.get(), proven);
  });
}

}  // namespace

Expr Expr::Index(int64_t value) { return IntConstant(kIndex, value); }

BufferNode::BufferNode(std::string name, DType dtype, Exprs shape, std::string scope,
                       std::string origin)
    : name(std::move(name)),
      dtype(dtype),
      shape(std::move(shape)),
      scope(std::move(scope)),
      origin(std::move(origin)),
      data(Variable(this->name, PointerType{dtype, this->scope})) {}

Buffer MakeBuffer(std::string name, DType dtype, Exprs shape, std::string scope,
                  std::string origin) {
  return std::make_shared<BufferNode>(std::move(name), dtype, std::move(shape), std::move(scope),
                                      std::move(origin));
}

Buffer BufferOver(const Expr& handle, DType dtype, Exprs shape) {
  const auto buffer = std::make_shared<BufferNode>(handle->name, dtype, std::move(shape),
                                                   handle->pointer ? handle->pointer->scope : "");
  buffer->data = handle;
  return buffer;
}

Buffer ScalarParameter(const Expr& variable) { return BufferOver(variable, variable->dtype, {}); }

Expr IntConstant(DType dtype, int64_t value) {
  if (dtype.is_float()) return Constant(dtype, static_cast<double>(value));
  const DType element = dtype.element();
  return Broadcast(
      Make({.kind = ExprKind::kInt, .dtype = element, .integer = WrapTo(element, value)}),
      dtype.lanes);
}

Expr Constant(DType dtype, double value) {
  if (!dtype.is_float()) {
    return Broadcast(Cast(dtype.element(), Constant(kFloat64, value)), dtype.lanes);
  }
  const DType element = dtype.element();
  return Broadcast(
      Make({.kind = ExprKind::kFloat, .dtype = element, .real = RoundTo(element, value)}),
      dtype.lanes);
}

Expr Lowest(DType dtype) {
  if (dtype.is_float()) return Constant(dtype, -std::numeric_limits<double>::infinity());
  return IntConstant(dtype, dtype.is_signed() ? int64_t{1} << (dtype.bits - 1) : 0);
}

Expr Highest(DType dtype) {
  if (dtype.is_float()) return Constant(dtype, std::numeric_limits<double>::infinity());
  return IntConstant(dtype, dtype.is_signed() ? ~(int64_t{1} << (dtype.bits - 1)) : -1);
}

Expr Variable(std::string name, DType dtype) {
  return Make({.kind = ExprKind::kVariable, .dtype = dtype, .name = std::move(name)});
}

Expr Variable(std::string name, PointerType type) {
  return Make({.kind = ExprKind::kVariable,
               .dtype = kHandle,
               .name = std::move(name),
               .pointer = std::make_shared<PointerType>(std::move(type))});
}

Expr ExtentVariable(std::string name, int64_t typical) {
  return Make({.kind = ExprKind::kVariable,
               .dtype = kIndex,
               .integer = std::clamp<int64_t>(typical, 1, kMaxExtent),
               .name = std::move(name)});
}

Expr String(std::string text) {
  return Make({.kind = ExprKind::kString, .dtype = kHandle, .name = std::move(text)});
}

Expr Cast(DType element, const Expr& value) {
  const DType dtype = element.WithLanes(value->dtype.lanes);
  if (dtype == value->dtype) return value;
  return Make({.kind = ExprKind::kCast, .dtype = dtype, .operands = {value}});
}

Expr Binary(BinaryOp op, Expr a, Expr b) {
  CHECK_EQ(a->dtype.element(), b->dtype.element());
  Exprs operands = {std::move(a), std::move(b)};
  const int64_t lanes = MatchLanes(operands);
  if (Expr simpler = ApplyIdentity(op, operands[0], operands[1])) return simpler;
  const bool compares = op >= BinaryOp::kEq && op <= BinaryOp::kGe;
  const DType dtype = compares ? kBool.WithLanes(lanes) : operands[0]->dtype;
  return Make(
      {.kind = ExprKind::kBinary, .dtype = dtype, .operands = std::move(operands), .op = op});
}

Expr Select(Expr condition, Expr a, Expr b) {
  CHECK(condition->dtype.is_bool());
  CHECK_EQ(a->dtype.element(), b->dtype.element());
  Exprs operands = {std::move(condition), std::move(a), std::move(b)};
  MatchLanes(operands);
  if (const auto known = AsInt(operands[0])) return operands[*known != 0 ? 1 : 2];
  const DType dtype = operands[1]->dtype;
  return Make({.kind = ExprKind::kSelect, .dtype = dtype, .operands = std::move(operands)});
}

Expr Load(Buffer buffer, Exprs indices) {
  const DType dtype = buffer->dtype.WithLanes(MatchLanes(indices));
  return Make({.kind = ExprKind::kLoad,
               .dtype = dtype,
               .operands = std::move(indices),
               .buffer = std::move(buffer)});
}

Expr Ramp(Expr base, Expr stride, int64_t lanes) {
  if (lanes == 1) return base;
  const DType dtype = base->dtype.WithLanes(lanes);
  return Make(
      {.kind = ExprKind::kRamp, .dtype = dtype, .operands = {std::move(base), std::move(stride)}});
}

Expr Broadcast(const Expr& value, int64_t lanes) {
  if (value->dtype.lanes == lanes) return value;
  CHECK_EQ(value->dtype.lanes, 1);
  return Make(
      {.kind = ExprKind::kBroadcast, .dtype = value->dtype.WithLanes(lanes), .operands = {value}});
}

Expr Call(Intrinsic intrinsic, Exprs arguments) {
  MatchLanes(arguments);
  const DType dtype = arguments[0]->dtype;
  for (const Expr& argument : arguments) CHECK_EQ(argument->dtype, dtype);
  return Make({.kind = ExprKind::kCall,
               .dtype = intrinsic == Intrinsic::kIsNan ? kBool.WithLanes(dtype.lanes) : dtype,
               .operands = std::move(arguments),
               .intrinsic = intrinsic});
}

Expr Reinterpret(DType element, const Expr& value) {
  CHECK_EQ(element.bits, value->dtype.bits);
  return Make({.kind = ExprKind::kCall,
               .dtype = element.WithLanes(value->dtype.lanes),
               .operands = {value},
               .intrinsic = Intrinsic::kReinterpret});
}

Expr IfThenElse(const Expr& condition, const Expr& a, const Expr& b) {
  CHECK_EQ(condition->dtype, kBool);
  CHECK_EQ(a->dtype.element(), b->dtype.element());
  Exprs sides = {a, b};
  MatchLanes(sides);
  if (const auto known = AsInt(condition)) return sides[*known != 0 ? 0 : 1];
  return Make({.kind = ExprKind::kCall,
               .dtype = sides[0]->dtype,
               .operands = {condition, sides[0], sides[1]},
               .intrinsic = Intrinsic::kIfThenElse});
}

Expr CheckedIndex(const Expr& index, const Expr& extent, int64_t check) {
  // The upper half of uint64 would wrap to negative indices, some of which are valid.
  const Expr given = index->dtype == kUInt64 ? Min(index, IntConstant(kUInt64, INT64_MAX)) : index;
  return Call(Intrinsic::kCheckedIndex, {Cast(kIndex, given), extent, check});
}

Expr PrimitiveCall(std::string name, DType result, Exprs arguments) {
  return Make({.kind = ExprKind::kCall,
               .dtype = result,
               .operands = std::move(arguments),
               .intrinsic = Intrinsic::kPrimitive,
               .name = std::move(name)});
}

Expr WithOperands(const Expr& original, Exprs operands) {
  if (std::ranges::equal(operands, original->operands, &Expr::Is)) return original;
  const DType dtype = original->dtype;
  switch (original->kind) {
    case ExprKind::kInt:
    case ExprKind::kFloat:
    case ExprKind::kString:
    case ExprKind::kVariable:
      return original;
    case ExprKind::kCast:
      return Cast(dtype.element(), operands[0]);
    case ExprKind::kBinary:
      return Binary(original->op, operands[0], operands[1]);
    case ExprKind::kSelect:
      return Select(operands[0], operands[1], operands[2]);
    case ExprKind::kLoad:
      return Load(original->buffer, std::move(operands));
    case ExprKind::kRamp:
      return Ramp(operands[0], operands[1], dtype.lanes);
    case ExprKind::kBroadcast:
      return Broadcast(operands[0], dtype.lanes);
    case ExprKind::kCall:
      break;
  }
  if (original->intrinsic == Intrinsic::kReinterpret) {
    return Reinterpret(dtype.element(), operands[0]);
  }
  if (original->intrinsic == Intrinsic::kIfThenElse) {
    return IfThenElse(operands[0], operands[1], operands[2]);
  }
  if (original->intrinsic != Intrinsic::kPrimitive)
    return Call(original->intrinsic, std::move(operands));
  // One on scalars that becomes one on vectors works lane by lane.
  int64_t lanes = 1;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (original->operands[i]->dtype.lanes == 1)
      lanes = std::max<int64_t>(lanes, operands[i]->dtype.lanes);
  }
  if (lanes == 1) return PrimitiveCall(original->name, dtype, std::move(operands));
  for (Expr& operand : operands) operand = Broadcast(operand, lanes);
  return PrimitiveCall(original->name, dtype.WithLanes(lanes), std::move(operands));
}

Expr Desugar(const Expr& node) {
  const Exprs& operands = node->operands;
  if (IsBinary(node, BinaryOp::kGt)) return Lt(operands[1], operands[0]);
  if (IsBinary(node, BinaryOp::kGe)) return Le(operands[1], operands[0]);
  if (IsCall(node, Intrinsic::kIsNan)) return Ne(operands[0], operands[0]);
  if (IsCall(node, Intrinsic::kBitwiseNot)) {
    return Binary(BinaryOp::kXor, operands[0], IntConstant(node->dtype, -1));
  }
  return node;
}

std::optional<int64_t> AsInt(const Expr& expr) {
  if (expr->kind != ExprKind::kInt) return std::nullopt;
  return expr->integer;
}

int64_t IntValue(const Expr& expr) {
  CHECK(expr->kind == ExprKind::kInt);
  return expr->integer;
}

bool Equal(const Expr& a, const Expr& b) {
  std::set<std::pair<const ExprNode*, const ExprNode*>> proven;
  return EqualNodes(a.get(), b.get(), proven);
}

bool IsStatic(const Exprs& shape) {
  return std::ranges::all_of(shape, [](const Expr& extent) { return AsInt(extent).has_value(); });
}

Expr Product(const Exprs& factors) {
  Expr product = 1;
  for (const Expr& factor : factors) product = product * factor;
  return product;
}

int64_t TypicalValue(const Expr& index) {
  if (const std::optional<int64_t> known = AsInt(index)) return *known;
  const Expr value = Rewrite(
      index, [](const Expr& node) { return IsExtentVariable(node) ? Expr(node->integer) : node; });
  return AsInt(value).value_or(kTypicalExtent);
}

Expr BroadcastExtents(const Expr& a, const Expr& b) {
  if (AsInt(a) == 1 || (AsInt(b) && AsInt(b) != 1)) return b;
  if (AsInt(b) || AsInt(a) || Equal(a, b)) return a;
  // The twofold test tells it from a selection that a model's own arithmetic makes.
  return Select(And(Eq(a, 1), Ne(b, 1)), b, a);
}

bool IsBroadcastOfExtents(const Expr& expr) {
  if (expr->kind != ExprKind::kSelect || expr->dtype != kIndex) return false;
  const Exprs& x = expr->operands;
  return Equal(x[0], And(Eq(x[2], 1), Ne(x[1], 1)));
}

Expr FlatIndex(const Exprs& indices, const Exprs& shape) {
  if (indices.size() == 1) return indices[0];  // An access may be flat already, at any rank.
  CHECK_EQ(indices.size(), shape.size());
  Expr flat = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) flat = flat * shape[axis] + indices[axis];
  return flat;
}

Exprs Unflatten(Expr flat, const Exprs& shape) {
  Exprs indices(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    indices[axis] = axis == 0 ? flat : FloorMod(flat, shape[axis]);
    flat = FloorDiv(flat, shape[axis]);
  }
  return indices;
}

}  // namespace tenon::loop
