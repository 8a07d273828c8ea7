// ONNX's Fourier transforms, as products with a table of all the frequencies.

#include <numbers>

#include "base/status.h"
#include "compiler/onnx/layers.h"
#include "compiler/onnx/node.h"

namespace tenon::onnx_import {
namespace {

constexpr int64_t kMaxLength = 8192;

// x is [..., n, 1 or 2], of which n may be short of `length`. The result is [..., frequencies, 2].
Value Transform(const Value& x, int64_t length, int64_t frequencies, bool is_inverse) {
  Composer& composer = x.composer();
  if (length < 1 || length > kMaxLength)
    return composer.Keep(Unsupported("its length must be from 1 to ", kMaxLength));
  const int64_t count = x.extent(-2);
  const int64_t parts = x.extent(-1);
  const Value turns = (composer.Ramp(count).Widen(1) * composer.Ramp(frequencies)) % Real(length);
  const Value angle =
      turns.Cast(kFloat64) * ((is_inverse ? 2 : -2) * std::numbers::pi / Real(length));
  const Value cosine = angle.Apply("cos");
  const Value sine = angle.Apply("sin");
  const Value table =
      Stack({Stack({cosine, sine}, 2), Stack({sine * -1, cosine}, 2)}, 1).Slice(1, 0, parts) /
      Real(is_inverse ? length : 1);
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
  TENON_ASSIGN_OR_RETURN(
      const int64_t length,
      node.IntInput(1, is_half && is_inverse ? 2 * (x.extent(-2) - 1) : x.extent(-2)));
  if (!is_half || !is_inverse)
    return Transform(x.Slice(-2, 0, length), length, is_half ? length / 2 + 1 : length, is_inverse)
        .MoveAxis(-2, axis);
  // Each frequency but the first and the middle one stands for its mirror image too.
  x = x.Slice(-2, 0, length / 2 + 1);
  const Value has_no_image = Equal(node.Ramp(x.extent(-2)).Widen(1) * 2 % Real(length), 0);
  return Transform(Where(has_no_image, x, x * 2), length, length, true)
      .Slice(-1, 0, 1)
      .MoveAxis(-2, axis);
}

Built Stft(Node& node) {
  TENON_ASSIGN_OR_RETURN(const int64_t step, node.IntInput(1, 0));
  TENON_ASSIGN_OR_RETURN(const int64_t length,
                         node.IntInput(3, node.HasInput(2) ? node[2].extent(0) : 0));
  const Value signal = node[0].rank() == 2 ? node[0].Widen(1) : node[0];
  if (step < 1 || length < 1 || length > signal.extent(1))
    return InputError("its frames do not fit its signal");
  Value frames =
      signal.Take(1, node.Ramp((signal.extent(1) - length) / step + 1).Widen(1) * Real(step) +
                         node.Ramp(length));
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
