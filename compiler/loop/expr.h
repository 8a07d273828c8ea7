// Expressions of the loop IR.
//
// Nodes are immutable and shared, so an expression is a DAG. Variables and buffers have identity:
// their names are only for printing. The functions that build nodes fold constants, broadcast a
// scalar operand to its partner's lanes, and CHECK that element types agree. operations.h builds
// what a user wrote, with conversions and errors.

#ifndef TENON_COMPILER_LOOP_EXPR_H_
#define TENON_COMPILER_LOOP_EXPR_H_

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/dtype.h"

namespace tenon::loop {

struct ExprNode;
struct BufferNode;
using Buffer = std::shared_ptr<const BufferNode>;

// Indices and extents are 64-bit, so that no tensor is too large for them.
inline constexpr DType kIndex = kInt64;
// No tensor that has elements can be longer, or have more of them.
inline constexpr int64_t kMaxExtent = int64_t{1} << 40;

// What loops are shaped for, where nothing tells how long an open extent will be.
inline constexpr int64_t kTypicalExtent = 512;

inline constexpr int64_t kMaxLanes = 256;  // Of a vector.

// A shared reference to a node. Integers convert to index constants.
class Expr {
 public:
  Expr() = default;
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}
  template <std::integral Integer>
  Expr(Integer index) : Expr(Index(static_cast<int64_t>(index))) {}  // NOLINT(*-explicit-*)

  const ExprNode* get() const { return node_.get(); }
  const ExprNode* operator->() const { return get(); }
  explicit operator bool() const { return node_ != nullptr; }

  // Whether both are one node. See Equal for equal structure.
  bool Is(const Expr& other) const { return node_ == other.node_; }

 private:
  static Expr Index(int64_t value);

  std::shared_ptr<const ExprNode> node_;
};

using Exprs = std::vector<Expr>;

enum class ExprKind : uint8_t {
  kInt,        // An integer or bool constant.
  kFloat,      // A floating-point constant.
  kString,     // A constant for annotations.
  kVariable,   // Bound by a loop, a let, a block or the function.
  kCast,       // (value). Floats saturate to integers, with NaN as 0; integers wrap.
  kBinary,     // (a, b)
  kSelect,     // (condition, a, b). Evaluates both sides.
  kLoad,       // (indices...)
  kRamp,       // (base, stride): the vector base, base + stride, ...
  kBroadcast,  // (value)
  kCall,       // (arguments...)
};

// Integer arithmetic wraps. Integer division by zero gives 0, and so does its remainder.
enum class BinaryOp : uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,       // Integers round toward zero.
  kMod,       // Integers only. Has the sign of the dividend.
  kFloorDiv,  // Integers only.
  kFloorMod,  // Integers only. Has the sign of the divisor.
  kMin,       // NaN if either side is.
  kMax,       // NaN if either side is.
  kEq,
  kNe,
  kLt,
  kLe,
  kGt,  // Desugar removes this and the next.
  kGe,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,   // The distance counts modulo the width.
  kShiftRight,  // Likewise. It keeps the sign.
};

enum class Intrinsic : uint8_t {
  kAbs,
  kCeil,
  kFloor,
  kRound,  // Ties go to even.
  kTrunc,
  kSqrt,
  kSin,
  kCos,
  kExp,
  kLog,
  kErf,
  kTanh,
  kPow,
  kCopySign,  // (magnitude, sign)
  kFma,       // (a, b, c): a * b + c, rounded once where the processor can.
  kIsNan,     // Desugar removes this and the next.
  kBitwiseNot,
  kReinterpret,   // (value): its bits as another type of the same size.
  kIfThenElse,    // (condition, a, b). Evaluates only the side that it takes.
  kCheckedIndex,  // (index, extent, check): see CheckedIndex.
  kPrimitive,     // An operation that one back end has, by its name there.
};

// What a handle points at.
struct PointerType {
  bool operator==(const PointerType&) const = default;

  DType element;
  std::string scope;
};

struct ExprNode {
  ExprKind kind;
  DType dtype;
  Exprs operands;
  BinaryOp op{};                               // For kBinary.
  Intrinsic intrinsic{};                       // For kCall.
  int64_t integer = 0;                         // For kInt; and see ExtentVariable.
  double real = 0;                             // For kFloat.
  std::string name;                            // For kVariable, kString and kPrimitive.
  std::shared_ptr<const PointerType> pointer;  // For a kVariable that is a handle, if it says.
  Buffer buffer;                               // For kLoad.
  size_t hash = 0;  // Equal nodes have equal hashes. It varies between runs.
};

// A dense, row-major array. A tensor expression derives from it, so that a load can name either.
struct BufferNode {
  BufferNode(std::string name, DType dtype, Exprs shape, std::string scope = "",
             std::string origin = "");
  virtual ~BufferNode() = default;

  // Whether it is a parameter that the function reads as the variable `data`.
  bool is_scalar() const { return data->dtype != kHandle; }

  std::string name;
  DType dtype;
  Exprs shape;
  std::string scope;   // The kind of memory that holds it. Empty leaves that open.
  std::string origin;  // Where a user defined it, as FILE:LINE:COLUMN. May be empty.
  Expr data;           // The handle of its memory. Buffers with one handle share their elements.
};

Buffer MakeBuffer(std::string name, DType dtype, Exprs shape, std::string scope = "",
                  std::string origin = "");
// A buffer in the memory that a handle points at. It takes the handle's name and scope.
Buffer BufferOver(const Expr& handle, DType dtype, Exprs shape);
// The parameter that gives a variable its value. A caller passes it as a tensor with no axes.
Buffer ScalarParameter(const Expr& variable);

// A constant of any type; a vector type gives a broadcast.
Expr IntConstant(DType dtype, int64_t value);
Expr Constant(DType dtype, double value);
// The least and the greatest value of a type, which for floats are infinite.
Expr Lowest(DType dtype);
Expr Highest(DType dtype);

Expr Variable(std::string name, DType dtype = kIndex);
Expr Variable(std::string name, PointerType type);
// An open extent of a kernel that the compiler made. It is from 0 to kMaxExtent, and its loops are
// shaped for the `typical` value, which is at least 1.
Expr ExtentVariable(std::string name, int64_t typical);
inline bool IsExtentVariable(const Expr& expr) {
  return expr->kind == ExprKind::kVariable && expr->integer > 0;
}

Expr String(std::string text);
Expr Cast(DType element, const Expr& value);
Expr Binary(BinaryOp op, Expr a, Expr b);
Expr Select(Expr condition, Expr a, Expr b);
Expr Load(Buffer buffer, Exprs indices);
Expr Ramp(Expr base, Expr stride, int64_t lanes);
// `value` itself if it has these lanes already.
Expr Broadcast(const Expr& value, int64_t lanes);
// A mathematical function. Its result has the type of its arguments, but for kIsNan.
Expr Call(Intrinsic intrinsic, Exprs arguments);
Expr Reinterpret(DType element, const Expr& value);
Expr IfThenElse(const Expr& condition, const Expr& a, const Expr& b);

// An index that came from data, made safe: one in [-extent, 0) counts from the end, and one that is
// out of range is reported under the number `check` and replaced by 0.
Expr CheckedIndex(const Expr& index, const Expr& extent, int64_t check);

Expr PrimitiveCall(std::string name, DType result, Exprs arguments);

// `original` over other operands, whose lanes may differ from the old ones.
Expr WithOperands(const Expr& original, Exprs operands);

inline Expr operator+(const Expr& a, const Expr& b) { return Binary(BinaryOp::kAdd, a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return Binary(BinaryOp::kSub, a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return Binary(BinaryOp::kMul, a, b); }
inline Expr operator/(const Expr& a, const Expr& b) { return Binary(BinaryOp::kDiv, a, b); }
inline Expr FloorDiv(const Expr& a, const Expr& b) { return Binary(BinaryOp::kFloorDiv, a, b); }
inline Expr CeilDiv(const Expr& a, const Expr& b) { return FloorDiv(a + (b - 1), b); }
inline Expr FloorMod(const Expr& a, const Expr& b) { return Binary(BinaryOp::kFloorMod, a, b); }
inline Expr Min(const Expr& a, const Expr& b) { return Binary(BinaryOp::kMin, a, b); }
inline Expr Max(const Expr& a, const Expr& b) { return Binary(BinaryOp::kMax, a, b); }
inline Expr Eq(const Expr& a, const Expr& b) { return Binary(BinaryOp::kEq, a, b); }
inline Expr Ne(const Expr& a, const Expr& b) { return Binary(BinaryOp::kNe, a, b); }
inline Expr Lt(const Expr& a, const Expr& b) { return Binary(BinaryOp::kLt, a, b); }
inline Expr Le(const Expr& a, const Expr& b) { return Binary(BinaryOp::kLe, a, b); }
inline Expr And(const Expr& a, const Expr& b) { return Binary(BinaryOp::kAnd, a, b); }
inline Expr Or(const Expr& a, const Expr& b) { return Binary(BinaryOp::kOr, a, b); }
inline Expr Bool(bool value) { return IntConstant(kBool, value ? 1 : 0); }
inline Expr Not(const Expr& a) { return Eq(a, Bool(false)); }
inline Expr Fma(const Expr& a, const Expr& b, const Expr& c) {
  return Call(Intrinsic::kFma, {a, b, c});
}
// A constant of the type of `x`.
inline Expr Like(const Expr& x, double value) { return Constant(x->dtype, value); }
// Of any number.
inline Expr Abs(const Expr& x) {
  if (x->dtype.is_float()) return Call(Intrinsic::kAbs, {x});
  return x->dtype.is_signed() ? Max(x, Like(x, 0) - x) : x;
}
inline Expr CopySign(const Expr& size, const Expr& sign) {
  return Call(Intrinsic::kCopySign, {size, sign});
}
// Whether 0 <= index < extent.
inline Expr InRange(const Expr& index, const Expr& extent) {
  return And(Le(0, index), Lt(index, extent));
}

// `node` in terms of other operations, if it is one that exists only to be written and printed. For
// use with Rewrite.
Expr Desugar(const Expr& node);

// The value of an integer or bool constant.
std::optional<int64_t> AsInt(const Expr& expr);
// The same, for an expression that must be one.
int64_t IntValue(const Expr& expr);

// Whether the two have the same structure over the same variables and buffers.
bool Equal(const Expr& a, const Expr& b);

inline bool IsBinary(const Expr& expr, BinaryOp op) {
  return expr->kind == ExprKind::kBinary && expr->op == op;
}
inline bool IsCall(const Expr& expr, Intrinsic intrinsic) {
  return expr->kind == ExprKind::kCall && expr->intrinsic == intrinsic;
}

// What two extents broadcast to, given that they do; and whether an expression is that.
Expr BroadcastExtents(const Expr& a, const Expr& b);
bool IsBroadcastOfExtents(const Expr& expr);

// The value of index arithmetic where each extent has its typical value. kTypicalExtent stands for
// whatever else is not constant.
int64_t TypicalValue(const Expr& index);

// Whether every extent is a constant.
bool IsStatic(const Exprs& shape);

Expr Product(const Exprs& factors);
// The position of an element in row-major order, and the inverse.
Expr FlatIndex(const Exprs& indices, const Exprs& shape);
Exprs Unflatten(Expr flat, const Exprs& shape);

// Consecutive positions along an axis.
struct Range {
  Expr start;
  Expr extent = 1;
};

// A name for an extent that is known only at run time.
struct Definition {
  Expr variable;
  Expr value;
};

// What must hold of open extents, and so is checked at run time.
struct Requirement {
  Expr condition;
  std::string message;
};

}  // namespace tenon::loop

#endif  // TENON_COMPILER_LOOP_EXPR_H_
