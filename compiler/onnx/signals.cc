// ONNX's Fourier transforms, as products with a table of all the frequencies.

#include <numbers>

#include "base/status.h"
#include "compiler/onnx/layers.h"
#include "compiler/onnx/node.h"

namespace tenon::onnx_import {
namespace {

constexpr int64_t kMaxLength = 8192;

// x is [..., n, 1 or 2], of which n may be short of `length`. The result is [..., frequencies, 2].
Value Transform(const Value& x, const Extent& length, const Extent& frequencies, bool is_inverse) {
  Composer& composer = x.composer();
  const std::string limit = absl::StrCat("its length must be from 1 to ", kMaxLength);
  const Extent fits = IsLess(0, length) * IsLess(length, kMaxLength + 1);
  if (fits == 0) return composer.Keep(Unsupported(limit));
  const Extent count = x.extent(-2);
  const int64_t parts = x.FixedExtent(-1);
  const Value turns =
      (composer.Ramp(count).Require(fits, limit).Widen(1) * composer.Ramp(frequencies)) % length;
  const Value angle =
      turns.Cast(kFloat64) *
      (composer.Scalar(kFloat64, (is_inverse ? 2 : -2) * std::numbers::pi) / length);
  const Value cosine = angle.Apply("cos");
  const Value sine = angle.Apply("sin");
  const Value table =
      Stack({Stack({cosine, sine}, 2), Stack({sine * -1, cosine}, 2)}, 1).Slice(1, 0, parts) /
      (is_inverse ? length : 1);
  return MatMul(x.Regroup(-2, 2, {count * parts}),
                table.Cast(x.dtype()).Reshape({count * parts, frequencies * 2}))
      .Regroup(-1, 1, {frequencies, 2});
}

Built Dft(Node& node) {
  TENON_ASSIGN_OR_RETURN(const int64_t axis,
                         node.IntInput(2, node.opset() < 20 ? node.Int("axis", 1) : -2));
  const bool is_inverse = node.Flag("inverse");
  const bool is_half = node.Flag("onesided");
  Value x = node[0].MoveAxis(axis, -2);
  Extent length = is_half && is_inverse ? (x.extent(-2) - 1) * 2 : x.extent(-2);
  if (node.HasInput(1)) length = node[1].AsExtent();
  if (!is_half || !is_inverse)
    return Transform(x.Slice(-2, 0, length), length, is_half ? length / 2 + 1 : length, is_inverse)
        .MoveAxis(-2, axis);
  // Each frequency but the first and the middle one stands for its mirror image too.
  x = x.Slice(-2, 0, length / 2 + 1);
  const Value has_no_image = Equal(node.Ramp(x.extent(-2)).Widen(1) * 2 % length, 0);
  return Transform(Where(has_no_image, x, x * 2), length, length, true)
      .Slice(-1, 0, 1)
      .MoveAxis(-2, axis);
}

Built Stft(Node& node) {
  const Extent step = node[1].AsExtent();
  Extent length = node.HasInput(2) ? node[2].extent(0) : 0;
  if (node.HasInput(3)) length = node[3].AsExtent();
  Value signal = node[0].rank() == 2 ? node[0].Widen(1) : node[0];
  signal =
      signal.Require(IsLess(0, step) * IsLess(0, length) * IsLess(length, signal.extent(1) + 1),
                     "its frames do not fit its signal");
  Value frames = signal.Take(
      1, node.Ramp((signal.extent(1) - length) / step + 1).Widen(1) * step + node.Ramp(length));
  if (node.HasInput(2)) frames = frames * node[2].Widen(1);
  return Transform(frames, length, node.Flag("onesided", true) ? length / 2 + 1 : length, false);
}

}  // namespace

Converters SignalConverters() {
  return {
      {"DFT", 1, 3, InFloat32(Dft)},
      {"STFT", 2, 4, InFloat32(Stft)},
  };
}

}  // namespace tenon::onnx_import
