// With zero points za and zb, and a depth of K,
//
//   sum((a - za) * (b - zb))  =  sum(a * b)  -  za * sum(b)  -  zb * (sum(a) - K * za)
//
// The micro-kernel computes the first term. The second is a constant for each column unless the
// model quantises dynamically. The third is 0 for symmetric weights, and is otherwise a product
// with a column of ones. Padding is za. All wrap in int32, so the result is exact if it fits.

#include "compiler/backends/cpu/passes/pack_bytes.h"

#include <algorithm>
#include <optional>

#include "base/status.h"
#include "compiler/backends/cpu/dot_product.h"
#include "compiler/backends/cpu/passes/quantized.h"
#include "compiler/graph/op.h"
#include "compiler/loop/fold.h"
#include "compiler/ops/window.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Ints;
using graph::Role;
using ops::Built;

// So many products of centred bytes cannot overflow int32.
constexpr int64_t kDeepestExactSum = INT32_MAX / (255 * 255);

// The row for bytes of this sign, or else the one for the other.
const MicroKernel& KernelFor(DType left, const CpuModel& cpu) {
  const MicroKernel* const own = FindMicroKernel(cpu.micro_kernels, {left, kInt8, kInt32});
  const DType other = left.is_signed() ? kUInt8 : kInt8;
  return own != nullptr ? *own : *FindMicroKernel(cpu.micro_kernels, {other, kInt8, kInt32});
}

class BytePacker {
 public:
  BytePacker(const Expr& call, const Quantized& left, const Quantized& right, const CpuModel& cpu)
      : call_(call),
        build_(call->origin),
        left_(left),
        right_(right),
        kernel_(KernelFor(left.bytes->dtype(), cpu)),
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
    return call_->dtype() == kInt32 || (has_constant_weights && depth_ <= kDeepestExactSum &&
                                        kernel_.instruction != kPortableDotProduct.name);
  }

  Built Build() const {
    const Built weights =
        right_.bytes->dtype().is_signed()
            ? right_.bytes
            : build_.Cast(build_("bitwise_xor", {right_.bytes, ops::Scalar(kUInt8, 128)}), kInt8);
    TENON_ASSIGN_OR_RETURN(const Expr left_zero, build_("add", {left_.zero, Integer(offset_)}));
    TENON_ASSIGN_OR_RETURN(const Expr right_zero, RightZero());
    const Built data = Padded();
    Built sums = Multiply(data, weights);
    if (!IsZero(left_zero)) {
      const Built columns = build_("sum", {build_.Cast(weights, kInt32)},
                                   {{"axis", depth_axes_}, {"keepdims", true}});
      sums = build_("subtract", {sums, build_("multiply", {left_zero, columns})});
    }
    if (!IsZero(right_zero)) {
      const Built rows = build_(
          "subtract", {Multiply(data, Ones()), build_("multiply", {left_zero, Integer(depth_)})});
      sums = build_("subtract", {sums, build_("multiply", {right_zero, rows})});
    }
    if (call_->dtype() == kInt32) return sums;
    const auto scale = [](const Quantized& x) {
      return x.scale ? x.scale : ops::Scalar(kFloat32, 1);
    };
    return build_("multiply",
                  {build_.Cast(sums, kFloat32), build_("multiply", {scale(left_), scale(right_)})});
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

  Built Padded() const {
    if (!is_convolution_) return left_.bytes;
    const Ints p = ops::PaddingOf(call_->attributes());
    return build_("nn.pad", {left_.bytes, build_.Cast(left_.zero, left_.bytes->dtype())},
                  {{"pad_width", Ints{0, 0, p[0], p[2], p[1], p[3], 0, 0}}});
  }

  // Of matrices whose depth is runs of `run` rows.
  Built Panels(const Built& matrices, int64_t run) const {
    TENON_ASSIGN_OR_RETURN(const Expr plain, matrices);
    const int64_t group = kernel_.depth;
    const int64_t columns = plain->shape().back();
    const int64_t steps = loop::CeilDivide(run, group);
    const Built padded = build_(
        "nn.pad",
        {build_("reshape", {plain}, {{"newshape", Ints{-1, run, columns}}}), ops::Scalar(kInt8, 0)},
        {{"pad_width", Ints{0, 0, 0, steps * group - run, 0, 0}}});
    const Built grouped = build_.Transpose(
        build_("reshape", {padded}, {{"newshape", Ints{-1, group, columns}}}), {0, 2, 1});
    Shape shape = plain->shape();
    shape.end()[-2] = depth_ / run * steps;
    shape.back() *= group;
    return build_("packed.panels", {build_.Reshape(grouped, shape)},
                  {{"width", kernel_.tile.columns * group}});
  }

  Built Multiply(const Built& data, const Built& weights) const {
    TENON_ASSIGN_OR_RETURN(const Expr plain, weights);
    const Shape& shape = plain->shape();
    const int64_t columns = shape.back() / groups_;
    graph::Attributes attributes = {
        {"columns", columns}, {"group", kernel_.depth}, {"offset", offset_}};
    if (!is_convolution_) return build_("bytes.matmul", {data, Panels(plain, depth_)}, attributes);

    attributes.insert({{"strides", call_->attributes().List("strides")},
                       {"dilation", call_->attributes().List("dilation")},
                       {"size", Ints{shape[0], shape[1]}}});
    const Built matrices =
        build_.Transpose(build_.Reshape(plain, {depth_, groups_, columns}), {1, 0, 2});
    const int64_t run = shape[2] * (ops::SumsWholeRows(attributes, groups_) ? shape[1] : 1);
    Built result = build_("bytes.conv2d", {data, Panels(matrices, run)}, attributes);
    if (groups_ == 1) return result;
    return build_("reshape", {result}, {{"newshape", Ints{0, 0, 0, shape.back()}}});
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

Built PackBytes(const Expr& call, bool has_constant_weights, const CpuModel& cpu) {
  if (HasOpenExtent(call->operands[1]->type) || call->operands[0]->shape().back() == kOpenExtent)
    return Expr();
  const std::optional<Quantized> left = Quantized::Of(call->operands[0]);
  const std::optional<Quantized> right = Quantized::Of(call->operands[1]);
  if (!left || !right) return Expr();
  const BytePacker packer(call, *left, *right, cpu);
  return packer.Applies(has_constant_weights) ? packer.Build() : Expr();
}

}  // namespace tenon::backends
