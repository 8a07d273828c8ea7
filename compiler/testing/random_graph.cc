// Each step proposes a call on a recent value, and the operator's type rule may turn it down.

#include "compiler/testing/random_graph.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/shapes.h"
#include "compiler/testing/dice.h"
#include "compiler/testing/graphs.h"

namespace tenon::test {
namespace {

using graph::Expr;
using ops::Built;

constexpr int64_t kMaxElements = 40'000;

class Generator : Dice {
 public:
  Generator(uint32_t seed, const BlobFolder& blobs)
      : Dice(seed),
        blobs_(blobs),
        dtype_(OneOf({kFloat32, kFloat32, kFloat32, kFloat32, kFloat64, kInt64, kInt8})) {}

  Expr Run() {
    Shape shape(OneOf({1, 2, 2, 3, 3, 4, 4, 4, 4, 5}));
    do {
      std::ranges::generate(shape, [&] { return Extent(); });
    } while (ElementCount(shape) > kMaxElements / 4);
    values_.push_back(NewInput(shape));
    for (const int64_t count = 3 + Below(10); std::ssize(values_) < count;) {
      const Built next = Step(Below(4) == 0 ? AnyValue() : values_.back());
      if (next.ok() && (*next)->type.tensor.element_count() <= kMaxElements) {
        values_.push_back(*next);
      }
    }
    graph::Exprs outputs = {values_.back()};
    for (int64_t more = Below(3); more > 0; --more) outputs.push_back(AnyValue());
    return graph::MakeTuple(outputs);
  }

 private:
  int64_t Extent() { return Below(80) == 0 ? 0 : OneOf({1, 1, 2, 3, 4, 5, 7, 8, 16, 19, 33, 70}); }

  Expr AnyValue() { return values_[Below(std::ssize(values_))]; }
  Expr NewInput(const Shape& shape) { return Input(absl::StrCat("x", inputs_++), shape, dtype_); }
  Expr Constant(const Tensor& value) {
    return graph::ImportConstant(value.type(), value.bytes(), blobs_).value();
  }
  Expr Leaf(const Shape& shape) {
    return Flip() ? NewInput(shape) : Constant(RandomTensor({dtype_, shape}, NewSeed()));
  }

  // An earlier value that broadcasts with `x`, or else a new one.
  Expr Partner(const Expr& x) {
    if (Expr other = AnyValue(); Flip() && build_("add", {x, other}).ok()) {
      return other;
    }
    Shape shape(x->shape().begin() + Below(x->rank() + 1), x->shape().end());
    for (int64_t& extent : shape) extent = OneOf({extent, extent == 1 ? Extent() : 1});
    return Leaf(shape);
  }

  Built Step(const Expr& x) {
    const auto step =
        OneOf({&Generator::Unary, &Generator::Binary, &Generator::Binary, &Generator::Binary,
               &Generator::Choice, &Generator::Transpose, &Generator::Reshape, &Generator::Slice,
               &Generator::Concatenate, &Generator::Pad, &Generator::Broadcast, &Generator::Take,
               &Generator::Reduce, &Generator::Centre, &Generator::Softmax, &Generator::Product,
               &Generator::Convolve, &Generator::Pool, &Generator::Recast});
    return (this->*step)(x);
  }

  Built Unary(const Expr& x) {
    return build_(OneOf<std::string_view>({"negative", "abs", "nn.relu", "erf", "tanh", "sigmoid"}),
                  {x});
  }

  Built Binary(const Expr& x) {
    const auto op = OneOf<std::string_view>({"add", "subtract", "multiply", "maximum", "divide"});
    const Expr y = Partner(x);
    if (op != "divide") return Flip() ? build_(op, {x, y}) : build_(op, {y, x});
    if (dtype_.is_integer()) return build_(Flip() ? op : "floor_mod", {x, y});
    return build_(op, {x, build_("add", {build_("abs", {y}), ops::Scalar(dtype_, 1)})});
  }

  Built Choice(const Expr& x) {
    const Expr y = Partner(x);
    return build_("where", {build_("less", {x, y}), x, y});
  }

  Built Recast(const Expr& x) {
    const DType other = dtype_.is_float() ? kFloat64 : OneOf({kBool, kUInt8, kInt16, kFloat32});
    return build_.Cast(Transpose(build_.Cast(x, other).value()), dtype_);
  }

  Built Transpose(const Expr& x) {
    return build_("transpose", {x}, {{"axes", Shuffled(ops::AllAxes(x->rank()))}});
  }

  Built Reshape(const Expr& x) {
    Shape shape(1 + Below(4), 1);
    int64_t rest = x->type.tensor.element_count();
    for (int64_t factor = 2; factor <= rest; ++factor) {
      for (; rest % factor == 0; rest /= factor) shape[Below(std::ssize(shape))] *= factor;
    }
    return build_("reshape", {x}, {{"newshape", shape}});
  }

  Built Slice(const Expr& x) {
    const int64_t step = OneOf({1, 1, 2, 3, -1, -2});
    const int64_t first = Below(3);
    return build_("strided_slice", {x},
                  {{"begin", Ints{step > 0 ? first : -1 - first}},
                   {"end", Ints{step > 0 ? OneOf({1000, 1000, -1, 5}) : -1000}},
                   {"strides", Ints{step}},
                   {"axes", Ints{Below(x->rank())}}});
  }

  Built Concatenate(const Expr& x) {
    if (x->rank() == 0) return x;
    const int64_t axis = Below(x->rank());
    Shape shape = x->shape();
    shape[axis] = Extent();
    std::vector<Built> parts = {Leaf(shape), x, Unary(x)};
    std::ranges::rotate(parts, parts.begin() + Below(3));
    if (Flip()) parts.pop_back();
    return build_("concatenate", parts, {{"axis", axis}});
  }

  Built Pad(const Expr& x) {
    Ints widths = Several(2 * x->rank(), -2, 2);
    for (int64_t& width : widths) width = std::max(width, 0L);
    return build_("nn.pad", {x, Leaf({})}, {{"pad_width", widths}});
  }

  Built Broadcast(const Expr& x) {
    Shape shape = x->shape();
    if (Flip()) shape.insert(shape.begin(), 1);
    std::ranges::replace(shape, 1, Extent());
    return build_("broadcast_to", {x}, {{"shape", shape}});
  }

  Built Take(const Expr& x) {
    if (x->rank() == 0 || x->type.tensor.element_count() == 0) return x;
    const int64_t axis = Below(x->rank());
    const int64_t extent = x->shape()[axis];
    const Shape shape = Several(Below(3), 1, 5);
    const Ints indices = Several(ElementCount(shape), -extent, extent - 1);
    return build_("take", {x, Constant(Tensor::FromInts({kInt64, shape}, indices))},
                  {{"axis", axis}});
  }

  Built Reduce(const Expr& x) {
    // The extremes and the mean of nothing are not finite.
    const auto op = x->type.tensor.element_count() == 0
                        ? "sum"
                        : OneOf<std::string_view>({"sum", "mean", "min", "max"});
    Ints axes = Shuffled(ops::AllAxes(x->rank()));
    axes.resize(std::min(1 + Below(2) * Below(3), x->rank()));
    return build_(op, {x}, {{"axis", axes}, {"keepdims", Flip()}});
  }

  Built Centre(const Expr& x) {
    const Built middle =
        build_(Flip() ? "mean" : "max", {x}, {{"axis", Ints{-1}}, {"keepdims", true}});
    return build_("subtract", {x, middle});
  }

  Built Softmax(const Expr& x) {
    return build_("nn.softmax", {x}, {{"axis", Flip() ? -1 : Below(x->rank())}});
  }

  Built Product(const Expr& x) {
    if (x->rank() < 2) return x;
    const Shape& shape = x->shape();
    if (Below(4) == 0) return build_("nn.dense", {x, Leaf({Extent(), shape.back()})});
    if (Below(4) == 0) return build_("matmul", {Leaf({Extent(), shape.end()[-2]}), x});
    Shape right(shape.begin() + Below(x->rank() - 1), shape.end() - 2);
    for (int64_t& extent : right) extent = OneOf({extent, extent == 1 ? 3L : 1L});
    right.insert(right.end(), {shape.back(), Extent()});
    return build_("matmul", {x, Leaf(right)});
  }

  Built Convolve(const Expr& x) {
    if (x->rank() != 4) return x;
    const bool nhwc = Below(4) == 0;
    const int64_t channels = x->shape()[nhwc ? 3 : 1];
    const int64_t groups = OneOf({1L, 1L, 2L, std::max(channels, 1L)});
    const int64_t outputs = groups * (groups > 2 ? 1 + Below(2) : Extent());
    const Ints size = Several(2, 1, 3);
    const Expr weight = Leaf(nhwc ? Shape{size[0], size[1], channels / groups, outputs}
                                  : Shape{outputs, channels / groups, size[0], size[1]});
    Built result = build_("nn.conv2d", {x, weight},
                          {{"strides", Several(2, 1, 2)},
                           {"dilation", Several(2, 1, 2)},
                           {"padding", Several(4, 0, 2)},
                           {"groups", groups},
                           {"data_layout", nhwc ? "NHWC" : "NCHW"},
                           {"kernel_layout", nhwc ? "HWIO" : "OIHW"}});
    while (!nhwc && Flip()) {
      const std::string_view op = Flip() ? "add" : "multiply";
      result = build_(op, {result, Leaf({outputs, 1, 1})});
    }
    return result;
  }

  Built Pool(const Expr& x) {
    if (x->type.tensor.element_count() == 0) return x;
    graph::Attributes attributes = {{"pool_size", Several(2, 2, 4)},
                                    {"strides", Several(2, 1, 3)},
                                    {"padding", Several(4, 0, 1)},
                                    {"layout", Below(4) == 0 ? "NHWC" : "NCHW"},
                                    {"ceil_mode", Flip()}};
    if (Flip()) return build_("nn.max_pool2d", {x}, attributes);
    attributes["count_include_pad"] = Flip();
    return build_("nn.avg_pool2d", {x}, attributes);
  }

  const BlobFolder& blobs_;
  DType dtype_;
  ops::Builder build_{graph::Origin()};
  graph::Exprs values_;
  int inputs_ = 0;
};

}  // namespace

Expr RandomGraph(uint32_t seed, const BlobFolder& blobs) { return Generator(seed, blobs).Run(); }

}  // namespace tenon::test
