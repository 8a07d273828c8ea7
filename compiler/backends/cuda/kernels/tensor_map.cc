#include "compiler/backends/cuda/kernels/tensor_map.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "compiler/backends/cuda/kernels/ptx.h"
#include "compiler/loop/walk.h"
#include "compiler/ops/window.h"

namespace tenon::backends {
namespace {

using graph::Ints;
using loop::Expr;
using loop::Exprs;
using loop::LinearForm;
using loop::Stmt;
using ptx::Word;

constexpr int64_t kElementBytes = 2;
// Every stride is a multiple of 16 bytes.
constexpr int64_t kStrideUnit = 8;
// Coordinates have 32 bits, and a tile may start past the end.
constexpr int64_t kMaxCoordinate = 1 << 30;
// The limits for windows.
constexpr int64_t kMaxCorner = 127;
constexpr int64_t kMaxStep = 8;
constexpr int64_t kMaxTapOffset = 255;

constexpr Ints TensorMap::* kLists[] = {&TensorMap::extents,      &TensorMap::strides,
                                        &TensorMap::box,          &TensorMap::steps,
                                        &TensorMap::lower_corner, &TensorMap::upper_corner};

// Takes the terms of `axes` out of `index`, if they are one position times a stride, and gives that
// stride. It is 0 if there is only one position.
std::optional<int64_t> TakeStride(const AxisGroup& axes, LinearForm& index) {
  int64_t stride = 0;
  int64_t count = 1;
  for (size_t axis = axes.variables.size(); axis-- > 0;) {
    const int64_t extent = IntValue(axes.extents[axis]);
    if (extent == 1) continue;
    const auto term = std::ranges::find_if(
        index.terms, [&](const auto& each) { return each.expr.Is(axes.variables[axis]); });
    if (term == index.terms.end() || term->factor <= 0) return std::nullopt;
    if (count == 1) stride = term->factor;
    if (term->factor != stride * count) return std::nullopt;
    count *= extent;
    index.terms.erase(term);
  }
  const auto remains = [&](const auto& term) { return UsesAny(term.expr, axes.variables); };
  return std::ranges::any_of(index.terms, remains) ? std::nullopt : std::optional(stride);
}

bool IsWithinLimits(const TensorMap& map) {
  return std::ranges::all_of(map.extents, [](int64_t each) { return each <= kMaxCoordinate; }) &&
         std::ranges::all_of(map.strides, [](int64_t bytes) {
           return bytes % (kStrideUnit * kElementBytes) == 0 && bytes < int64_t{1} << 40;
         });
}

Stmt CopyPanel(const char* mode, const std::string& places, const PanelTarget& target,
               const Expr& map, const Exprs& coordinates) {
  Exprs operands = {target.address, target.barrier, map};
  operands.insert(operands.end(), coordinates.begin(), coordinates.end());
  if (target.is_for_pair) operands.push_back(loop::IntConstant(kUInt16, 0b11));
  return ptx::Run(
      absl::StrCat("cp.async.bulk.tensor.", mode, ".mbarrier::complete_tx::bytes",
                   target.is_for_pair ? ".multicast::cluster " : " ", places,
                   target.is_for_pair ? absl::StrCat(", $", operands.size() - 1) : "", ";"),
      operands);
}

}  // namespace

TensorMap TensorMap::Of(const Expr& primitive) {
  auto next = primitive->operands.begin();
  TensorMap map{.buffer = (*next++)->buffer};
  for (const auto list : kLists) {
    for (int64_t count = IntValue(*next++); count > 0; --count)
      (map.*list).push_back(IntValue(*next++));
  }
  return map;
}

Expr TensorMap::ToExpr() const {
  Exprs operands = {Load(buffer, Exprs(buffer->shape.size(), 0))};
  for (const auto list : kLists) {
    operands.emplace_back((this->*list).size());
    operands.insert(operands.end(), (this->*list).begin(), (this->*list).end());
  }
  return loop::PrimitiveCall(kPrimitive, kUInt64, operands);
}

Exprs TensorMapsIn(const Stmt& body) {
  Exprs maps;
  ForEachExpr(body, [&](const Expr& expr) {
    if (IsCall(expr, loop::Intrinsic::kPrimitive) && expr->name == TensorMap::kPrimitive &&
        std::ranges::none_of(maps, [&](const Expr& known) { return Equal(known, expr); }))
      maps.push_back(expr);
  });
  return maps;
}

std::optional<MatrixSource> MatrixSource::Of(const Expr& load, const AxisGroup& across,
                                             const AxisGroup& down,
                                             const loop::Simplifier& ranges) {
  const Exprs& indices = load->operands;
  LinearForm index = LinearForm::Of(
      ranges.Simplify(indices.size() == 1 ? indices[0] : FlatIndex(indices, load->buffer->shape)));
  const std::optional<int64_t> step = TakeStride(across, index);
  const std::optional<int64_t> line = TakeStride(down, index);
  if (step != 1 || !line) return std::nullopt;

  int64_t unit = std::abs(index.constant);
  for (const LinearForm::Term& term : index.terms) unit = std::gcd(unit, term.factor);
  if (unit == 0) unit = kStrideUnit;
  index.constant /= unit;
  for (LinearForm::Term& term : index.terms) term.factor /= unit;

  MatrixSource source;
  source.matrix_ = ranges.ToExpr(index);
  const std::optional<loop::Interval> matrices = ranges.RangeOf(source.matrix_);
  if (!matrices || matrices->min < 0 || Loads(source.matrix_)) return std::nullopt;
  source.map_ = {
      .buffer = load->buffer,
      .extents = {IntValue(across.count()), IntValue(down.count()), matrices->max + 1},
      .strides = {(*line == 0 ? kStrideUnit : *line) * kElementBytes, unit * kElementBytes},
      .steps = {1, 1, 1}};
  return IsWithinLimits(source.map_) ? std::optional(source) : std::nullopt;
}

Expr MatrixSource::Map(int64_t lines) const {
  TensorMap map = map_;
  map.box = {kPanelWidth, lines, 1};
  return map.ToExpr();
}

Stmt MatrixSource::Copy(const PanelTarget& target, int64_t lines, const Expr& matrix,
                        const Expr& line, const Expr& column) const {
  return CopyPanel("3d.shared::cluster.global", "[$0], [$2, {$3, $4, $5}], [$1]", target,
                   Map(lines), {Word(column), Word(line), Word(matrix)});
}

Stmt MatrixSource::Prefetch(int64_t lines, const Expr& matrix, const Expr& line,
                            const Expr& column) const {
  return ptx::Run("cp.async.bulk.prefetch.tensor.3d.L2.global [$0, {$1, $2, $3}];",
                  {Map(lines), Word(column), Word(line), Word(matrix)});
}

std::optional<WindowSource> WindowSource::Of(const loop::Buffer& images, const AxisGroup& pixels,
                                             const AxisGroup& window,
                                             const graph::Attributes& convolution) {
  const Ints padding = ops::PaddingOf(convolution);
  const Ints& strides = convolution.List("strides");
  const int64_t height = IntValue(images->shape[1]);
  const int64_t width = IntValue(images->shape[2]);
  const int64_t channels = IntValue(images->shape[3]);
  const int64_t pixel_bytes = channels * kElementBytes;

  WindowSource source;
  source.pixel_extents_ = pixels.extents;
  source.dilation_ = convolution.List("dilation");
  source.taps_across_ = IntValue(window.extents[1]);
  const int64_t reach_down = (IntValue(window.extents[0]) - 1) * source.dilation_[0];
  const int64_t reach_across = (source.taps_across_ - 1) * source.dilation_[1];
  TensorMap& map =
      source.map_ = {.buffer = images,
                     .extents = {channels, width, height, IntValue(images->shape[0])},
                     .strides = {pixel_bytes, width * pixel_bytes, height * width * pixel_bytes},
                     .steps = {1, strides[1], strides[0], 1},
                     .lower_corner = {-padding[1], -padding[0]},
                     .upper_corner = {padding[3] - reach_across, padding[2] - reach_down}};
  if (channels < kPanelWidth && padding[1] == 0 && padding[3] == 0 && source.dilation_[1] == 1) {
    // The map's pixels are then the rows of the windows, which overlap.
    map.extents[0] = channels * std::exchange(source.taps_across_, 1);
    map.extents[1] = IntValue(pixels.extents[2]);
    map.strides[0] *= std::exchange(map.steps[1], 1);
    map.upper_corner[0] = 0;
    source.tap_axes_ = 1;
  }
  const auto is_near = [](int64_t corner) { return std::abs(corner) <= kMaxCorner; };
  const bool fits = IsWithinLimits(map) && std::ranges::max(map.steps) <= kMaxStep &&
                    std::ranges::all_of(map.lower_corner, is_near) &&
                    std::ranges::all_of(map.upper_corner, is_near) &&
                    std::max(reach_down, reach_across) <= kMaxTapOffset &&
                    IntValue(pixels.count()) <= kMaxCoordinate;
  return fits ? std::optional(source) : std::nullopt;
}

Expr WindowSource::Map(int64_t lines) const {
  TensorMap map = map_;
  map.box = {kPanelWidth, lines};
  return map.ToExpr();
}

Stmt WindowSource::Copy(const PanelTarget& target, int64_t lines, const Expr& tap,
                        const Expr& pixel, const Expr& column) const {
  const Exprs at = Unflatten(pixel, pixel_extents_);
  return CopyPanel("4d.shared::cluster.global.im2col",
                   "[$0], [$2, {$3, $4, $5, $6}], [$1], {$7, $8}", target, Map(lines),
                   {Word(column), Word(at[2] * map_.steps[1] + map_.lower_corner[0]),
                    Word(at[1] * map_.steps[2] + map_.lower_corner[1]), Word(at[0]),
                    Cast(kUInt16, FloorMod(tap, taps_across_) * dilation_[1]),
                    Cast(kUInt16, FloorDiv(tap, taps_across_) * dilation_[0])});
}

}  // namespace tenon::backends
