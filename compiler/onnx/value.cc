#include "compiler/onnx/value.h"

#include <algorithm>
#include <ranges>

#include "base/status.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::onnx_import {

namespace {

// Gives the values one extent along each axis at which theirs are assumed to be equal. The last
// `kept_axes` do not broadcast.
void MeetAll(Values& values, int64_t kept_axes) {
  const int64_t rank = std::ranges::max(values, {}, &Value::rank).rank();
  for (int64_t axis = -1 - kept_axes; axis >= -rank; --axis) {
    const auto is_open = [&](const Value& value) {
      return value.rank() >= -axis && value.extent(axis).is_open();
    };
    Extent common = 1;
    for (const Value& value : values | std::views::filter(is_open))
      common = value.composer().Meet(common, value.extent(axis));
    for (Value& value : values | std::views::filter(is_open)) {
      if (value.composer().AssumesEqual(value.extent(axis), common))
        value = value.WithExtent(axis, common);
    }
  }
}

}  // namespace

Value::operator Built() const {
  TENON_RETURN_IF_ERROR(composer_->status());
  return expr_;
}

int64_t Value::Axis(int64_t axis) const {
  const absl::StatusOr<int64_t> normal = ops::NormalAxis(axis, rank());
  composer_->Fail(normal.status());
  return normal.value_or(0);
}

Extent Value::extent(int64_t axis) const {
  axis = Axis(axis);
  return composer_->status().ok() ? shape()[axis] : 1;
}

int64_t Value::FixedExtent(int64_t axis) const {
  return composer_->Fixed(extent(axis), absl::StrCat("axis ", axis, " of ", expr_->type));
}

Value Value::Apply(std::string_view op, const Values& others, Attributes attributes) const {
  Values values = {*this};
  values.insert(values.end(), others.begin(), others.end());
  if (std::ranges::count_if(values, &Value::is_open) > 1) {
    const graph::Op& record = *ops::Find(op);
    if (record.fusion == graph::Fusion::kElementwise) MeetAll(values, /*kept_axes=*/0);
    if (record.role == graph::Role::kMatrixProduct) MeetAll(values, /*kept_axes=*/2);
  }
  return composer_->Keep(
      composer_->build()(op, {values.begin(), values.end()}, std::move(attributes)));
}

Value Value::ApplyForShape(std::string_view op, const Extents& shape) const {
  Values open;
  for (const Extent& extent : shape) {
    if (extent.is_open()) open.push_back(composer_->Argument(extent));
    if (extent.most() < 0) composer_->Fail(InputError("it would have an extent of ", extent));
  }
  return Apply(op, open, {{"shape", ToShape(shape)}});
}

Value Value::Like(const Extent& number) const { return composer_->Integer(number).Cast(dtype()); }

Value Value::Like(double number) const { return composer_->Scalar(dtype(), number); }

Value Value::Cast(DType dtype) const {
  return composer_->Keep(composer_->build().Cast(*this, dtype));
}

Value Value::Reshape(const Extents& shape) const {
  if (shape == shape_) return *this;
  if (!is_open() && std::ranges::none_of(shape, &Extent::is_open)) {
    composer_->Fail(Validate({dtype(), ToShape(shape)}));
    return composer_->Keep(composer_->build().Reshape(*this, ToShape(shape)));
  }
  if (expr_->Calls(graph::Role::kView) && expr_->operands[0]->rank() != rank())
    return Value(*composer_, expr_->operands[0]).Reshape(shape);
  return ApplyForShape("dyn.reshape", shape);
}

Value Value::Regroup(int64_t axis, int64_t count, const Extents& extents) const {
  axis = Axis(axis);
  if (count > 0) Axis(axis + count - 1);
  if (!composer_->status().ok()) return *this;
  Extents result = shape();
  result.insert(result.erase(result.begin() + axis, result.begin() + axis + count), extents.begin(),
                extents.end());
  return Reshape(result);
}

Value Value::Unsqueeze(int64_t axis) const {
  if (axis == -1 || axis == rank()) return Widen(1);
  return Regroup(axis < 0 ? axis + 1 : axis, 0, {1});
}

Value Value::Squeeze(int64_t axis) const {
  if (extent(axis).is_open()) return Apply("squeeze", {}, {{"axis", Ints{axis}}});
  if (extent(axis) != 1) composer_->Fail(InputError("axis ", axis, " has extent ", extent(axis)));
  return Regroup(axis, 1, {});
}

Value Value::Widen(int64_t count) const {
  Extents result = shape();
  result.resize(rank() + std::max<int64_t>(count, 0), 1);
  return Reshape(result);
}

Value Value::Transpose(const Ints& order) const {
  return rank() == 0 && order.empty() ? *this
                                      : composer_->Keep(composer_->build().Transpose(*this, order));
}

Value Value::MoveAxis(int64_t from, int64_t to) const {
  from = Axis(from);
  to = Axis(to);
  if (!composer_->status().ok()) return *this;
  Ints order = ops::AllAxes(rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Transpose(order);
}

Value Value::Broadcast(const Extents& shape) const {
  if (shape == shape_) return *this;
  if (std::ranges::any_of(shape, &Extent::is_open)) return ApplyForShape("dyn.broadcast_to", shape);
  return Apply("broadcast_to", {}, {{"shape", ToShape(shape)}});
}

Value Value::Slice(int64_t axis, const Extent& begin, const Extent& end, int64_t step) const {
  const Extent whole = extent(axis);
  if (begin == 0 && step == 1 && (end == whole || (whole.is_open() && end.least() >= whole.most())))
    return *this;
  if ((!begin.is_open() && !end.is_open()) || step == 0) {
    return Apply("strided_slice", {},
                 {{"begin", Ints{begin.typical()}},
                  {"end", Ints{end.typical()}},
                  {"strides", Ints{step}},
                  {"axes", Ints{axis}}});
  }
  step = std::clamp<int64_t>(step, -INT32_MAX, INT32_MAX);
  const int64_t backward = step < 0 ? 1 : 0;
  const auto place = [&](const Extent& position, int64_t least) {
    return Min(Max(position + whole * IsLess(position, 0), least), whole - backward);
  };
  const Extent start = place(begin, 0);
  const Extent distance = (place(end, -backward) - start) * (step < 0 ? -1 : 1);
  return Apply("dyn.slice",
               {composer_->Argument(Max(start, 0)),
                composer_->Argument(Max(CeilDivide(distance, std::abs(step)), 0))},
               {{"axis", axis}, {"step", step}});
}

Value Value::Part(int64_t axis, const Extent& start, const Extent& count) const {
  if (start == 0 && count == extent(axis)) return *this;
  if (!start.is_open() && !count.is_open() && !extent(axis).is_open())
    return Slice(axis, start, start + count);
  return Apply("dyn.slice", {composer_->Argument(start), composer_->Argument(count)},
               {{"axis", axis}});
}

Value Value::At(int64_t axis, const Extent& position) const {
  if (position.is_open() || extent(axis).is_open())
    return Apply("take", {composer_->Integer(position)}, {{"axis", axis}});
  return Slice(axis, position, position + 1).Squeeze(axis);
}

Value Value::Pad(int64_t axis, const Extent& before, const Extent& after, double fill) const {
  return Pad(axis, before, after, Like(fill));
}

Value Value::Pad(int64_t axis, const Extent& before, const Extent& after, const Value& fill) const {
  const Extent front = Max(before, 0);
  const Extent back = Max(after, 0);
  Value padded = *this;
  if (front.is_open() || back.is_open()) {
    padded = Apply("dyn.pad", {fill, composer_->Argument(front), composer_->Argument(back)},
                   {{"axis", axis}});
  } else if (front != 0 || back != 0) {
    Ints widths(2 * std::max<int64_t>(rank(), 1));
    widths[2 * Axis(axis)] = front.typical();
    widths[2 * Axis(axis) + 1] = back.typical();
    padded = Apply("nn.pad", {fill}, {{"pad_width", widths}});
  }
  const Extent end = after.most() < 0 ? after : Max(padded.extent(axis) + Min(after, 0), 0);
  return padded.Slice(axis, Max(0 - before, 0), end);
}

Value Value::WithExtent(int64_t axis, const Extent& extent) const {
  if (extent == this->extent(axis)) return *this;
  return Apply("dyn.match", {composer_->Argument(extent)}, {{"axis", axis}});
}

Value Value::Require(const Extent& condition, const std::string& message) const {
  if (condition == 0) return composer_->Keep(InputError(message));
  if (!condition.is_open()) return *this;
  return Apply("dyn.require", {composer_->Argument(condition)}, {{"message", message}});
}

Extents Value::AsExtents(Sign sign) const {
  if (!composer_->status().ok()) return {};
  absl::StatusOr<Extents> values = composer_->extents().ValuesOf(expr_, sign, composer_->build());
  composer_->Fail(values.status());
  return std::move(values).value_or(Extents());
}

Extent Value::AsExtent(Sign sign) const {
  const Extents values = AsExtents(sign);
  if (values.size() == 1) return values[0];
  composer_->Fail(InputError("it needs one integer, and is given ", expr_->type));
  return 1;
}

Value Value::Take(int64_t axis, const Value& indices) const {
  return Apply("take", {indices}, {{"axis", axis}, {"mode", "clip"}});
}

Value Value::Gather(int64_t axis, const Value& indices) const {
  return Apply("gather", {indices}, {{"axis", axis}});
}

Value Value::Reduce(std::string_view op, const Ints& axes, bool keeps_axes) const {
  if (axes.empty()) return *this;
  // The least and greatest of bools are those of their bytes.
  return Cast(dtype().is_bool() ? kUInt8 : dtype())
      .Apply(op, {}, {{"axis", axes}, {"keepdims", keeps_axes}})
      .Cast(dtype());
}

Value Composer::Keep(const Built& built) {
  Fail(built.status());
  if (built.ok()) extents_.Define(*built);
  return {*this, built.ok() ? *built : ops::Scalar(kFloat32, 0)};
}

int64_t Composer::Fixed(const Extent& extent, std::string_view what) {
  if (extent.is_open()) Fail(Unsupported(what, " must be known at compile time, and is open"));
  return extent.constant().value_or(1);
}

bool Composer::AssumesEqual(const Extent& a, const Extent& b) {
  return a.is_open() && b.is_open() && extents_.Assume(IsEqual(a, b), build_);
}

Extent Composer::Meet(const Extent& a, const Extent& b) {
  if (!AssumesEqual(a, b)) return Broadcast(a, b);
  // The same one is chosen wherever the two meet.
  if (a.size() != b.size()) return a.size() < b.size() ? a : b;
  return std::min(a, b, Extent::Before());
}

Value Composer::Vector(const Extents& numbers) {
  if (std::ranges::none_of(numbers, &Extent::is_open)) {
    Ints constants(numbers.size());
    std::ranges::transform(numbers, constants.begin(), &Extent::typical);
    return Table({std::ssize(numbers)}, constants);
  }
  Values parts;
  for (const Extent& number : numbers) parts.push_back(Integer(number));
  return Stack(parts, 0);
}

Value Composer::Ramp(const Extent& length) {
  if (length.is_open()) return Argument(length).Apply("dyn.ramp");
  return Scalar(kInt64, 0).Apply("ramp", {}, {{"length", length.typical()}});
}

Value Composer::Table(const Shape& shape, const Ints& values) {
  return Keep(graph::MakeLiteral(Tensor::FromInts({kInt64, shape}, values)));
}

Value Composer::Table(DType dtype, const Shape& shape, const std::vector<double>& values) {
  return Keep(graph::MakeLiteral(Tensor::FromDoubles({dtype, shape}, values)));
}

Value Apply(std::string_view op, Operand a, Operand b) {
  return a.Beside(b).Apply(op, {b.Beside(a)});
}

Value Concatenate(const Values& parts, int64_t axis) {
  return parts.size() == 1
             ? parts[0]
             : parts[0].Apply("concatenate", {parts.begin() + 1, parts.end()}, {{"axis", axis}});
}

Value Stack(Values parts, int64_t axis) {
  for (Value& part : parts) part = part.Unsqueeze(axis);
  return Concatenate(parts, axis);
}

graph::Exprs ExprsOf(const Values& values) {
  graph::Exprs exprs(values.size());
  std::ranges::transform(values, exprs.begin(), &Value::expr);
  return exprs;
}

Built Outputs(const Values& values) { return graph::MakeTuple(ExprsOf(values)); }

Ints AxesFrom(int64_t first, int64_t rank) {
  const Ints axes = ops::AllAxes(rank);
  return {axes.begin() + std::min(first, rank), axes.end()};
}

}  // namespace tenon::onnx_import
