// A notation for composing operators, in which a converter reads like its formula.
//
// The first error stays in the Composer. After it, every operation gives back some value without
// effect, so a composition needs no check after each step. It must only not index a shape that such
// a step gave: see `extent`.
//
// Any extent may be open. `==` on extents says that they are known to be equal, so a converter
// refuses only those that SurelyDiffer, and leaves the rest to the operators' checks at run time.

#ifndef TENON_COMPILER_ONNX_VALUE_H_
#define TENON_COMPILER_ONNX_VALUE_H_

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/graph/module.h"
#include "compiler/onnx/open_extents.h"
#include "compiler/ops/builder.h"

namespace tenon::onnx_import {

using graph::Attributes;
using graph::Expr;
using graph::Extent;
using graph::Extents;
using graph::Ints;
using ops::Built;

class Composer;
class Value;
using Values = std::vector<Value>;

// A tensor of the graph. An axis may be negative.
class Value {
 public:
  Value(Composer& composer, Expr expr)
      : composer_(&composer), expr_(std::move(expr)), shape_(expr_->extents()) {}

  operator Built() const;  // NOLINT(*-explicit-*)

  Composer& composer() const { return *composer_; }
  const Expr& expr() const { return expr_; }
  DType dtype() const { return expr_->dtype(); }
  const Extents& shape() const { return shape_; }
  bool is_open() const { return HasOpenExtent(expr_->type); }
  int64_t rank() const { return expr_->rank(); }
  Extent count() const { return Product(shape_); }
  // These two fail if there is no such axis, and then give 0 and 1.
  int64_t Axis(int64_t axis) const;
  Extent extent(int64_t axis) const;

  // An extent that must be known at compile time. Otherwise it fails, and gives 1.
  int64_t FixedExtent(int64_t axis) const;

  Value Apply(std::string_view op, const Values& others = {}, Attributes attributes = {}) const;
  // A scalar of this dtype.
  Value Like(double number) const;
  Value Like(const Extent& number) const;
  Value Cast(DType dtype) const;
  // A half as float32, and any other dtype as it is. Directly after a matrix product or a
  // convolution of halves, it gives the sums unrounded.
  Value Promote() const { return dtype().is_half() ? Cast(kFloat32) : *this; }

  Value Reshape(const Extents& shape) const;
  // Puts these extents in place of `count` axes.
  Value Regroup(int64_t axis, int64_t count, const Extents& extents) const;
  Value Unsqueeze(int64_t axis) const;
  Value Squeeze(int64_t axis) const;
  // Adds axes of extent 1 at the end.
  Value Widen(int64_t count) const;
  Value Transpose(const Ints& order) const;
  Value MoveAxis(int64_t from, int64_t to) const;
  Value Broadcast(const Extents& shape) const;

  Value Slice(int64_t axis, const Extent& begin, const Extent& end, int64_t step = 1) const;
  // `count` positions from `start`, which must all be there.
  Value Part(int64_t axis, const Extent& start, const Extent& count) const;

  // One position, without its axis.
  Value At(int64_t axis, const Extent& position) const;
  // A negative width cuts.
  Value Pad(int64_t axis, const Extent& before, const Extent& after, double fill = 0) const;
  Value Pad(int64_t axis, const Extent& before, const Extent& after, const Value& fill) const;
  // It moves an index that is out of range to the nearer end.
  Value Take(int64_t axis, const Value& indices) const;
  Value Gather(int64_t axis, const Value& indices) const;

  // With no axis, it changes nothing.
  Value Reduce(std::string_view op, const Ints& axes, bool keeps_axes = false) const;

  // The same elements, with an extent that is equal to their own along the axis, or else it fails.
  Value WithExtent(int64_t axis, const Extent& extent) const;

  // This, where `condition` is not 0. Otherwise the compile fails, or else the call.
  Value Require(const Extent& condition, const std::string& message) const;

  // The elements of a small tensor of integers.
  Extents AsExtents(Sign sign = Sign::kNatural) const;
  // That of one with a single element.
  Extent AsExtent(Sign sign = Sign::kNatural) const;

 private:
  // An operator whose "shape" attribute takes its open entries from further arguments.
  Value ApplyForShape(std::string_view op, const Extents& shape) const;

  Composer* composer_;
  Expr expr_;
  Extents shape_;
};

class Composer {
 public:
  // A table that is worked out at compile time may have so many entries.
  static constexpr int64_t kMaxTable = 1 << 24;

  Composer(graph::Origin origin, graph::Module& module, OpenExtents& extents)
      : build_(std::move(origin)), module_(module), extents_(extents) {}

  // Makes calls that have this origin.
  const ops::Builder& build() const { return build_; }
  graph::Module& module() const { return module_; }
  OpenExtents& extents() const { return extents_; }

  const absl::Status& status() const { return status_; }
  void Fail(const absl::Status& status) { status_.Update(status); }
  // Gives the first error and forgets it, for trying another way.
  absl::Status TakeStatus() { return std::exchange(status_, absl::OkStatus()); }
  Value Keep(const Built& built);

  Value Scalar(DType dtype, double number) { return Keep(ops::Scalar(dtype, number)); }
  // An extent as an argument of the operators of ops/extents.h.
  Value Argument(const Extent& extent) { return Keep(extents_.Argument(extent, build_)); }

  // An extent that must be known at compile time. Otherwise it fails, and gives 1.
  int64_t Fixed(const Extent& extent, std::string_view what);

  // Whether two open extents may be taken as equal: see OpenExtents::Assume.
  bool AssumesEqual(const Extent& a, const Extent& b);

  // What two extents broadcast to, which is one of them if they are assumed to be equal.
  Extent Meet(const Extent& a, const Extent& b);

  // These give int64.
  Value Integer(const Extent& number) { return Keep(extents_.Scalar(number, build_)); }
  Value Vector(const Extents& numbers);
  Value Ramp(const Extent& length);
  Value Table(const Shape& shape, const Ints& values);
  Value Table(DType dtype, const Shape& shape, const std::vector<double>& values);

 private:
  ops::Builder build_;
  graph::Module& module_;
  OpenExtents& extents_;
  absl::Status status_;
};

// A value, or a number that takes the dtype of the value beside it.
struct Operand {
  // NOLINTBEGIN(*-explicit-*)
  Operand(const Value& value) : value(&value) {}
  Operand(double number) : number(number) {}
  Operand(const Extent& extent) : extent(&extent) {}
  // NOLINTEND(*-explicit-*)

  Value Beside(const Operand& other) const {
    if (value != nullptr) return *value;
    return extent != nullptr ? other.value->Like(*extent) : other.value->Like(number);
  }

  const Value* value = nullptr;
  const Extent* extent = nullptr;
  double number = 0;
};

Value Apply(std::string_view op, Operand a, Operand b);

inline Value operator+(Operand a, Operand b) { return Apply("add", a, b); }
inline Value operator-(Operand a, Operand b) { return Apply("subtract", a, b); }
inline Value operator*(Operand a, Operand b) { return Apply("multiply", a, b); }
inline Value operator/(Operand a, Operand b) { return Apply("divide", a, b); }
inline Value operator%(Operand a, Operand b) { return Apply("floor_mod", a, b); }
inline Value operator<(Operand a, Operand b) { return Apply("less", a, b); }
inline Value operator<=(Operand a, Operand b) { return Apply("less_equal", a, b); }
inline Value operator&(Operand a, Operand b) { return Apply("logical_and", a, b); }
inline Value operator|(Operand a, Operand b) { return Apply("logical_or", a, b); }
inline Value operator~(const Value& a) { return a.Apply("logical_not"); }
inline Value Equal(Operand a, Operand b) { return Apply("equal", a, b); }
inline Value Min(Operand a, Operand b) { return Apply("minimum", a, b); }
inline Value Max(Operand a, Operand b) { return Apply("maximum", a, b); }
inline Value Where(const Value& condition, Operand a, Operand b) {
  return condition.Apply("where", {a.Beside(b), b.Beside(a)});
}

// There must be at least one part.
Value Concatenate(const Values& parts, int64_t axis);
Value Stack(Values parts, int64_t axis);

graph::Exprs ExprsOf(const Values& values);
// A converter's several outputs.
Built Outputs(const Values& values);

inline double Real(int64_t integer) { return static_cast<double>(integer); }

// The axes from `first` on.
Ints AxesFrom(int64_t first, int64_t rank);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_VALUE_H_
