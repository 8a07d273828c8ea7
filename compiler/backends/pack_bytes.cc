// With zero points za and zb, and a depth of K,
//
//   sum((a - za) * (b - zb))  =  sum(a * b)  -  za * sum(b)  -  zb * (sum(a) - K * za)
//
// The micro-kernel computes the first term. The second is a constant for each column unless the
// model quantises dynamically. The third is 0 for symmetric weights, and is otherwise a product
// with a column of ones. Padding is za. All wrap in int32, so the result is exact if it fits.

#include "compiler/backends/pack_bytes.h"

#include <algorithm>
#include <optional>

#include "base/status.h"
#include "compiler/backends/pack_groups.h"
#include "compiler/backends/quantized.h"
#include "compiler/graph/op.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Ints;
using graph::Role;
using ops::Built;

// So many products of centred bytes cannot overflow int32.
constexpr int64_t kDeepestExactSum = INT32_MAX / (255 * 255);

// The row for bytes of this sign, or else the one for the other, or null.
const MicroKernel* KernelFor(DType left, std::span<const MicroKernel> table) {
  const MicroKernel* const own = FindMicroKernel(table, {left, kInt8, kInt32});
  const DType other = left.is_signed() ? kUInt8 : kInt8;
  return own != nullptr ? own : FindMicroKernel(table, {other, kInt8, kInt32});
}

class BytePacker {
 public:
  BytePacker(const Expr& call, const Quantized& left, const Quantized& right,
             const MicroKernel& kernel)
      : call_(call),
        build_(call->origin),
        left_(left),
        right_(right),
        kernel_(kernel),
        is_convolution_(call->Calls(Role::kConvolution)),
        groups_(is_convolution_ ? call->attributes().Int("groups") : 1),
        depth_axes_(is_convolution_ ? Ints{0, 1, 2} : Ints{right.bytes->rank() - 2}) {
    for (const int64_t axis : depth_axes_) depth_ *= right.bytes->shape()[axis];
    if (kernel_.types.left != left.bytes->dtype())
      offset_ = kernel_.types.left.is_signed() ? -128 : 128;
  }

  bool Applies(bool has_constant_weights) const {
    const auto varies = [&](int64_t axis) { return right_.VariesAlong(axis); };
    if (std::ranges::any_of(depth_axes_, varies) || left_.VariesAlong(left_.bytes->rank() - 1))
      return false;
    if (is_convolution_ && (left_.VariesAlong(0) || left_.VariesAlong(1) || left_.VariesAlong(2)))
      return false;
    if (groups_ > 1 && !IsZero(*RightZero())) return false;
    return call_->dtype() == kInt32 ||
           (has_constant_weights && depth_ <= kDeepestExactSum && !kernel_.instruction.empty());
  }

  Built Build() const {
    const Built weights =
        right_.bytes->dtype().is_signed()
            ? right_.bytes
            : build_.Cast(build_("bitwise_xor", {right_.bytes, ops::Scalar(kUInt8, 128)}), kInt8);
    TENON_ASSIGN_OR_RETURN(const Expr left_zero, build_("add", {left_.zero, Integer(offset_)}));
    TENON_ASSIGN_OR_RETURN(const Expr right_zero, RightZero());
    const GroupPacker packer(call_, kernel_, offset_);
    const Built data = packer.Padded(left_.bytes, build_.Cast(left_.zero, left_.bytes->dtype()));
    Built sums = packer.Multiply(data, weights);
    if (!IsZero(left_zero)) {
      const Built columns = build_("sum", {build_.Cast(weights, kInt32)},
                                   {{"axis", depth_axes_}, {"keepdims", true}});
      sums = build_("subtract", {sums, build_("multiply", {left_zero, columns})});
    }
    if (!IsZero(right_zero)) {
      const Built rows = build_("subtract", {packer.Multiply(data, Ones()),
                                             build_("multiply", {left_zero, Integer(depth_)})});
      sums = build_("subtract", {sums, build_("multiply", {right_zero, rows})});
    }
    if (call_->dtype() == kInt32) return sums;
    return build_("multiply", {build_.Cast(sums, kFloat32),
                               build_("multiply", {left_.ScaleOrOne(), right_.ScaleOrOne()})});
  }

 private:
  static Expr Integer(int64_t value) { return ops::Scalar(kInt32, static_cast<double>(value)); }

  // That of the weights as int8.
  Built RightZero() const {
    return right_.bytes->dtype().is_signed() ? right_.zero
                                             : build_("subtract", {right_.zero, Integer(128)});
  }

  Built Ones() const {
    Shape shape = is_convolution_ ? right_.bytes->shape() : Shape{depth_, 1};
    shape.back() = 1;
    return build_("broadcast_to", {ops::Scalar(kInt8, 1)}, {{"shape", shape}});
  }

  const Expr& call_;
  ops::Builder build_;
  const Quantized& left_;
  const Quantized& right_;
  const MicroKernel& kernel_;
  bool is_convolution_;
  int64_t groups_;
  Ints depth_axes_;  // Of the right operand.
  int64_t depth_ = 1;
  int64_t offset_ = 0;  // That gives the left operand the micro-kernel's sign.
};

}  // namespace

Built PackBytes(const Expr& call, bool has_constant_weights, std::span<const MicroKernel> table) {
  if (!HasKnownMatrix(call)) return Expr();
  const std::optional<Quantized> left = Quantized::Of(call->operands[0]);
  const std::optional<Quantized> right = Quantized::Of(call->operands[1]);
  const MicroKernel* const kernel =
      left && right ? KernelFor(left->bytes->dtype(), table) : nullptr;
  if (!left || !right || kernel == nullptr) return Expr();
  const BytePacker packer(call, *left, *right, *kernel);
  return packer.Applies(has_constant_weights) ? packer.Build() : Expr();
}

}  // namespace tenon::backends
