// Each step proposes a call on a recent value, and the type rule of any run may turn it down.

#include "compiler/testing/random_open_graph.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/ops/shapes.h"
#include "compiler/testing/dice.h"
#include "compiler/testing/graphs.h"

namespace tenon::test {
namespace {

constexpr int64_t kMaxElements = 60'000;

bool IsSmall(const Sizes& sizes, int64_t limit) {
  for (int run = 0; run < kRuns; ++run) {
    int64_t count = 1;
    for (const Size& size : sizes) count *= std::max(size.at[run], 1L);
    if (count > limit) return false;
  }
  return true;
}

// For a new input, which has a symbol of its own.
Size Unrelated(Size size) {
  size.argument = nullptr;
  return size;
}

class Generator : Dice {
 public:
  Generator(uint32_t seed, const BlobFolder& blobs)
      : Dice(seed),
        blobs_(blobs),
        is_image_(Below(4) == 0),
        dtype_(is_image_ ? kFloat32
                         : OneOf({kFloat32, kFloat32, kFloat32, kFloat64, kInt64, kInt8})) {}

  absl::StatusOr<OpenGraph> Run(int64_t steps) {
    values_.push_back(NewInput(FirstSizes()));
    const int64_t count = 2 + Below(kMostOpenSteps);
    while (std::ssize(values_) < count && std::ssize(values_) <= steps) {
      const MaybeTwin next = Step(Below(4) == 0 ? AnyValue() : values_.back());
      if (next && next->open != values_.back().open && IsSmall(next->sizes(), kMaxElements))
        values_.push_back(*next);
    }
    TENON_RETURN_IF_ERROR(graphs_.refusal());
    std::vector<Twin> outputs = {values_.back()};
    for (int64_t more = steps < count ? 0 : Below(3); more > 0; --more)
      outputs.push_back(AnyValue());

    OpenGraph result{.inputs = graphs_.inputs()};
    graph::Exprs open;
    std::array<graph::Exprs, kRuns> fixed;
    for (const Twin& output : outputs) {
      open.push_back(output.open);
      for (int run = 0; run < kRuns; ++run) fixed[run].push_back(output.fixed[run]);
    }
    result.open = graph::MakeTuple(open);
    for (int run = 0; run < kRuns; ++run) result.fixed[run] = graph::MakeTuple(fixed[run]);
    return result;
  }

 private:
  int64_t Extent() { return OneOf({1, 2, 3, 4, 5, 7, 8, 16, 19, 33, 70}); }
  int64_t Channels() { return OneOf({3, 8, 16, 16, 24, 32, 32, 64}); }
  Size NewOpen(int64_t most = INT64_MAX) {
    Size size;
    size.is_open = true;
    for (int64_t& extent : size.at)
      extent = Below(6) == 0 ? OneOf({0, 1, 1}) : 1 + (Extent() - 1) % most;
    return size;
  }
  Size NewSize() { return Flip() ? NewOpen() : Extent(); }

  Sizes FirstSizes() {
    Sizes sizes(OneOf({1, 2, 2, 3, 3, 3, 4, 4, 5}));
    do {
      if (is_image_) {
        sizes = {Flip() ? NewOpen(3) : 1, Channels(), NewOpen(24), NewOpen(24)};
        if (Below(4) == 0) sizes[2 + Below(2)] = 2 + Below(16);
      } else {
        std::ranges::generate(sizes, [&] { return NewSize(); });
        sizes[Below(std::ssize(sizes))] = NewOpen();
      }
    } while (!IsSmall(sizes, kMaxElements / 4));
    return sizes;
  }

  // An extent that the graph has: that of an earlier value, or one that data decides.
  Size KnownSize() {
    const Twin other = AnyValue();
    if (other.rank() == 0 || Flip()) return graphs_.CountPositive(NewInput({NewSize()}));
    Size size = other.size(Below(other.rank()));
    if (Flip()) return size;
    return Derived({size}, "div(2 * x0 + 1, 3)", [](const Ints& x) { return (2 * x[0] + 1) / 3; });
  }

  Twin AnyValue() { return values_[Below(std::ssize(values_))]; }
  Twin NewInput(const Sizes& sizes) {
    return graphs_.Input(
        dtype_, sizes, [&](const TensorType& type, int) { return RandomTensor(type, NewSeed()); });
  }
  Twin Constant(const Tensor& value) {
    return Shared(graph::ImportConstant(value.type(), value.bytes(), blobs_).value());
  }
  static Twin Scalar(DType dtype, double value) { return Shared(ops::Scalar(dtype, value)); }

  // It keeps the size of values through a sum of `terms` products.
  Twin Weight(const Shape& shape, int64_t terms) {
    Tensor value = RandomTensor({dtype_, shape}, NewSeed());
    const double scale = 2 / std::sqrt(static_cast<double>(terms) + 3);
    for (int64_t i = 0; dtype_.is_float() && i < value.element_count(); ++i)
      value.SetDouble(i, value.GetDouble(i) * scale);
    return Constant(value);
  }

  // An input or a constant. It may be told that its extents are those that the graph has.
  MaybeTwin Leaf(const Sizes& sizes, int64_t terms = 1) {
    if (!IsSmall(sizes, kMaxElements)) return std::nullopt;
    if (std::ranges::none_of(sizes, &Size::is_open) && Below(3) > 0) {
      Shape shape;
      for (const Size& size : sizes) shape.push_back(size.at[0]);
      return Weight(shape, terms);
    }
    MaybeTwin leaf = NewInput(sizes);
    for (int64_t axis = 0; leaf && axis < std::ssize(sizes); ++axis) {
      if (sizes[axis].argument != nullptr && Flip()) leaf = graphs_.Match(*leaf, axis, sizes[axis]);
    }
    return leaf;
  }

  // In each run, one of the two may be 1 where the other is not.
  Size BroadcastsWith(const Size& size) {
    if (Below(3) > 0) return Below(3) == 0 ? 1 : size;
    Size other = Unrelated(size);
    other.is_open = true;
    for (int64_t& extent : other.at) extent = OneOf({extent, extent == 1 ? Below(6) : 1});
    return other;
  }

  MaybeTwin Partner(const Twin& x) {
    if (Flip()) return AnyValue();
    Sizes sizes = x.sizes();
    sizes.erase(sizes.begin(), sizes.begin() + Below(2) * Below(x.rank() + 1));
    for (Size& size : sizes) size = BroadcastsWith(size);
    return Leaf(sizes);
  }

  MaybeTwin Call(std::string_view op, const std::vector<MaybeTwin>& arguments,
                 const graph::Attributes& attributes = {}) {
    return graphs_.Call(op, arguments, attributes);
  }
  MaybeTwin Cast(const MaybeTwin& x, DType dtype) {
    return Call("cast", {x}, {{"dtype", dtype.name()}});
  }

  MaybeTwin Step(const Twin& x) {
    if (is_image_ && Below(3) > 0)
      return (this->*OneOf({&Generator::Convolve, &Generator::Residual, &Generator::Bottleneck,
                            &Generator::Pool}))(x);
    if (x.rank() == 0) return Flip() ? Broadcast(x) : Binary(x);
    const auto step =
        OneOf({&Generator::Unary,       &Generator::Binary,      &Generator::Binary,
               &Generator::Binary,      &Generator::Choice,      &Generator::Transpose,
               &Generator::Merge,       &Generator::Split,       &Generator::Slice,
               &Generator::Crop,        &Generator::Concatenate, &Generator::Pad,
               &Generator::Extend,      &Generator::Broadcast,   &Generator::Take,
               &Generator::Reduce,      &Generator::Centre,      &Generator::Softmax,
               &Generator::Product,     &Generator::Product,     &Generator::Attend,
               &Generator::Convolve,    &Generator::Pool,        &Generator::Recast,
               &Generator::AddPositions});
    return (this->*step)(x);
  }

  MaybeTwin Unary(const Twin& x) {
    if (Below(8) == 0) return graphs_.Require(x, KnownSize());
    return Call(OneOf<std::string_view>({"negative", "abs", "nn.relu", "erf", "tanh", "sigmoid"}),
                {x});
  }

  MaybeTwin Binary(const Twin& x) {
    const auto op = OneOf<std::string_view>({"add", "subtract", "multiply", "maximum", "divide"});
    const MaybeTwin y = Partner(x);
    if (op != "divide") return Flip() ? Call(op, {x, y}) : Call(op, {y, x});
    if (dtype_.is_integer()) return Call(Flip() ? op : "floor_mod", {x, y});
    return Call(op, {x, Call("add", {Call("abs", {y}), Scalar(dtype_, 1)})});
  }

  MaybeTwin Choice(const Twin& x) {
    const MaybeTwin y = Partner(x);
    return Call("where", {Call("less", {x, y}), x, y});
  }

  MaybeTwin Recast(const Twin& x) {
    const DType other = dtype_.is_float() ? kFloat64 : OneOf({kBool, kUInt8, kInt16, kFloat32});
    const MaybeTwin cast = Cast(x, other);
    return cast ? Cast(Transpose(*cast), dtype_) : cast;
  }

  MaybeTwin AddPositions(const Twin& x) {
    const MaybeTwin positions = Flip() ? graphs_.Ramp(x.size(-1)) : graphs_.Value(KnownSize());
    return Call("add", {x, Cast(Call("floor_mod", {positions, Scalar(kInt64, 3)}), dtype_)});
  }

  MaybeTwin Transpose(const Twin& x) {
    return Call("transpose", {x}, {{"axes", Shuffled(ops::AllAxes(x.rank()))}});
  }

  // Two neighbouring axes become one, or trade their extents.
  MaybeTwin Merge(const Twin& x) {
    if (x.rank() == 1) return Call("expand_dims", {x}, {{"axis", Below(2)}});
    if (Below(4) == 0 && !x.is_ever_empty())
      return Call("reshape", {x}, {{"newshape", Ints{0, -1}}});
    Sizes sizes = x.sizes();
    const auto first = sizes.begin() + Below(x.rank() - 1);
    if (Below(3) == 0) {
      std::swap(first[0], first[1]);
    } else {
      first[0] =
          Derived({first[0], first[1]}, "mul(x0, x1)", [](const Ints& n) { return n[0] * n[1]; });
      sizes.erase(first + 1);
    }
    return graphs_.Reshape(x, sizes);
  }

  // An axis becomes two, once it is padded to a multiple of the inner one.
  MaybeTwin Split(const Twin& x) {
    if (x.rank() > 4) return x;
    const int64_t axis = Below(x.rank());
    const int64_t inner = OneOf({1, 2, 3, 4});
    const Size size = x.size(axis);
    const Size rest = Derived({size, inner}, "mod(-1 * x0, x1)",
                              [](const Ints& n) { return (n[1] - n[0] % n[1]) % n[1]; });
    Sizes sizes = x.sizes();
    sizes[axis] = Derived({size, rest, inner}, "div(x0 + x1, x2)",
                          [](const Ints& n) { return (n[0] + n[1]) / n[2]; });
    sizes.insert(sizes.begin() + axis + Below(2), inner);
    return graphs_.Reshape(graphs_.Pad(x, Scalar(dtype_, 1), axis, 0, rest), sizes);
  }

  MaybeTwin Slice(const Twin& x) {
    const int64_t step = OneOf({1, 1, 2, 3, -1, -2});
    const int64_t first = Below(3);
    return Call("strided_slice", {x},
                {{"begin", Ints{step > 0 ? first : -1 - first}},
                 {"end", Ints{step > 0 ? OneOf({1000, 1000, -1, 5}) : -1000}},
                 {"strides", Ints{step}},
                 {"axes", Ints{Below(x.rank())}}});
  }

  // A slice whose start and length are extents.
  MaybeTwin Crop(const Twin& x) {
    const int64_t axis = Below(x.rank());
    const int64_t step = OneOf({1, 1, 2, 3});
    const Size size = x.size(axis);
    const Size count = Derived({size, step, KnownSize()}, "min(div(x0, x1), x2)",
                               [](const Ints& n) { return std::min(n[0] / n[1], n[2]); });
    if (Below(3) == 0) {
      const Size last =
          Derived({size}, "max(x0 + -1, 0)", [](const Ints& n) { return std::max(n[0] - 1, 0L); });
      return graphs_.Slice(x, axis, last, count, -step);
    }
    const Size middle = Derived({size, count, step}, "div(max(x0 + -1 * mul(x1, x2), 0), 2)",
                                [](const Ints& n) { return (n[0] - n[1] * n[2]) / 2; });
    return graphs_.Slice(x, axis, Flip() ? middle : 0, count, step);
  }

  MaybeTwin Concatenate(const Twin& x) {
    const int64_t axis = Below(x.rank());
    Sizes sizes = x.sizes();
    sizes[axis] = NewSize();
    std::vector<MaybeTwin> parts = {Leaf(sizes), x, Unary(x)};
    std::ranges::rotate(parts, parts.begin() + Below(3));
    if (Flip()) parts.pop_back();
    return Call("concatenate", parts, {{"axis", axis}});
  }

  MaybeTwin Pad(const Twin& x) {
    Ints widths = Several(2 * x.rank(), -2, 2);
    for (int64_t& width : widths) width = std::max(width, 0L);
    return Call("nn.pad", {x, Leaf({})}, {{"pad_width", widths}});
  }

  // Padding whose widths are extents.
  MaybeTwin Extend(const Twin& x) {
    const Size before = Flip() ? KnownSize() : Below(2);
    const Size after = KnownSize();
    const int64_t axis = Below(x.rank());
    return graphs_.Pad(x, Flip() ? NewInput({}) : Scalar(dtype_, 0), axis, before, after);
  }

  MaybeTwin Broadcast(const Twin& x) {
    Sizes sizes = x.sizes();
    for (Size& size : sizes) {
      const Size other = Flip() ? size : KnownSize();
      if (!std::ranges::equal(size.at, other.at,
                              [](int64_t a, int64_t b) { return a == 1 || a == b; }))
        continue;
      size = Derived({size, other}, "broadcast(x0, x1)", [](const Ints& n) { return n[1]; });
    }
    if (x.rank() < 5) sizes.insert(sizes.begin(), KnownSize());
    return graphs_.BroadcastTo(x, sizes);
  }

  MaybeTwin Take(const Twin& x) {
    const int64_t axis = Below(x.rank());
    const Size size = x.size(axis);
    if (Below(3) == 0) {
      const MaybeTwin halves = Call("divide", {graphs_.Ramp(size), Scalar(kInt64, 2)});
      return Call("take", {x, halves}, {{"axis", axis}});
    }
    if (std::ranges::count(size.at, 0) > 0) return x;
    Sizes sizes(Below(3));
    for (Size& each : sizes) each = Flip() ? NewOpen(5) : 1 + Below(5);
    const Twin indices = graphs_.Input(kInt64, sizes, [&](const TensorType& type, int run) {
      return Tensor::FromInts(type, Several(type.element_count(), -size.at[run], size.at[run] - 1));
    });
    return Call("take", {x, indices}, {{"axis", axis}});
  }

  MaybeTwin Reduce(const Twin& x) {
    // The extremes and the mean of nothing are not finite.
    const auto op =
        x.is_ever_empty() ? "sum" : OneOf<std::string_view>({"sum", "mean", "min", "max"});
    Ints axes = Shuffled(ops::AllAxes(x.rank()));
    axes.resize(std::min(Flip() ? 1 : 1 + Below(3), x.rank()));
    return Call(op, {x}, {{"axis", axes}, {"keepdims", Flip()}});
  }

  MaybeTwin Centre(const Twin& x) {
    const MaybeTwin middle =
        Call(Flip() ? "mean" : "max", {x}, {{"axis", Ints{-1}}, {"keepdims", true}});
    return Call("subtract", {x, middle});
  }

  // The softmax of large values would magnify their rounding.
  MaybeTwin Softmax(const Twin& x) {
    const MaybeTwin logits = Flip() ? x : Call("tanh", {x});
    return Call("nn.softmax", {logits}, {{"axis", Flip() ? -1 : Below(x.rank())}});
  }

  MaybeTwin Product(const Twin& x) {
    if (x.rank() < 2) return x;
    const Size depth = x.size(-1);
    const Size other = Flip() ? Extent() : NewSize();
    if (Below(4) == 0) return Call("nn.dense", {x, Leaf({other, depth}, depth.at[0])});
    if (Below(4) == 0) return Call("matmul", {Leaf({other, x.size(-2)}, x.size(-2).at[0]), x});
    Sizes right = x.sizes();
    right.resize(x.rank() - 2);
    right.erase(right.begin(), Flip() ? right.end() : right.begin() + Below(x.rank() - 1));
    for (Size& size : right) size = BroadcastsWith(size);
    right.insert(right.end(), {depth, other});
    const MaybeTwin product = Call("matmul", {x, Leaf(right, depth.at[0])});
    return Flip() ? product : Call("nn.relu", {Call("add", {product, Leaf({Unrelated(other)})})});
  }

  MaybeTwin Attend(const Twin& x) {
    if (x.rank() < 2) return x;
    Sizes sizes = x.sizes();
    sizes.end()[-2] = NewSize();
    const MaybeTwin keys = Flip() ? x : Leaf(sizes);
    if (!keys) return x;
    Ints swapped = ops::AllAxes(x.rank());
    std::swap(swapped.end()[-1], swapped.end()[-2]);
    MaybeTwin scores =
        Call("matmul",
             {Call("tanh", {x}), Call("transpose", {Call("tanh", {keys})}, {{"axes", swapped}})});
    if (!scores || scores->most_elements() > kMaxElements) return x;
    if (Flip()) scores = Call("multiply", {scores, Scalar(dtype_, 0.25)});
    if (Flip()) scores = Call("add", {scores, Leaf({BroadcastsWith(keys->size(-2))})});
    return Call("matmul", {Call("nn.softmax", {scores}, {{"axis", -1}}), keys});
  }

  MaybeTwin Convolve(const Twin& x) {
    if (x.rank() != 4) return x;
    const bool nhwc = !is_image_ && Below(4) == 0;
    const Size channels = x.size(nhwc ? 3 : 1);
    const int64_t groups = channels.is_open ? 1 : OneOf({1L, 1L, 2L, std::max(channels.at[0], 1L)});
    const Size inputs = channels.is_open ? channels : channels.at[0] / groups;
    const int64_t outputs = groups * (groups > 2 ? 1 + Below(2) : Extent());
    const Ints size = Several(2, 1, 3);
    const MaybeTwin weight = Leaf(
        nhwc ? Sizes{size[0], size[1], inputs, outputs} : Sizes{outputs, inputs, size[0], size[1]},
        inputs.at[0] * size[0] * size[1]);
    MaybeTwin result = Call("nn.conv2d", {x, weight},
                            {{"strides", Several(2, 1, 2)},
                             {"dilation", Several(2, 1, 2)},
                             {"padding", Several(4, 0, 2)},
                             {"groups", groups},
                             {"data_layout", nhwc ? "NHWC" : "NCHW"},
                             {"kernel_layout", nhwc ? "HWIO" : "OIHW"}});
    while (!nhwc && Flip()) {
      const std::string_view op = Flip() ? "add" : "multiply";
      result = Call(op, {result, Leaf({outputs, 1, 1})});
    }
    return result;
  }

  // A square convolution with its bias and a relu, which keeps the image's size but for `stride`.
  MaybeTwin Layer(const MaybeTwin& x, int64_t outputs, int64_t side, int64_t stride = 1,
                  int64_t groups = 1) {
    if (!x || x->rank() != 4 || x->size(1).is_open || x->most_elements() > 4 * kMaxElements)
      return std::nullopt;
    const int64_t inputs = x->size(1).at[0] / groups;
    const MaybeTwin sums =
        Call("nn.conv2d", {x, Weight({outputs, inputs, side, side}, inputs * side * side)},
             {{"strides", Ints(2, stride)}, {"padding", Ints(4, side / 2)}, {"groups", groups}});
    return Call("nn.relu", {Call("add", {sums, Weight({outputs, 1, 1}, 1)})});
  }

  // As in a ResNet, which Winograd's convolution is for.
  MaybeTwin Residual(const Twin& x) {
    if (x.rank() != 4) return x;
    const MaybeTwin first = Layer(x, Channels(), 3);
    return Flip() ? first : Call("add", {Layer(first, x.size(1).at[0], 3), x});
  }

  // As in a MobileNet, whose layers form a chain.
  MaybeTwin Bottleneck(const Twin& x) {
    const int64_t wide = OneOf({16, 48, 96});
    const int64_t side = OneOf({3, 3, 5});
    const int64_t stride = OneOf({1, 1, 2});
    const MaybeTwin filtered = Layer(Layer(x, wide, 1), wide, side, stride, wide);
    return Layer(filtered, Channels(), 1);
  }

  MaybeTwin Pool(const Twin& x) {
    if (x.rank() != 4) return x;
    const bool nhwc = !is_image_ && Below(4) == 0;
    // A window of nothing but padding has no maximum and no mean.
    for (const int64_t axis : {2, nhwc ? 1 : 3}) {
      if (std::ranges::count(x.size(axis).at, 0) > 0) return x;
    }
    graph::Attributes attributes = {{"pool_size", Several(2, 2, 4)},
                                    {"strides", Several(2, 1, 3)},
                                    {"padding", Several(4, 0, 1)},
                                    {"layout", nhwc ? "NHWC" : "NCHW"},
                                    {"ceil_mode", Flip()}};
    if (Flip()) return Call("nn.max_pool2d", {x}, attributes);
    attributes["count_include_pad"] = Flip();
    return Call("nn.avg_pool2d", {x}, attributes);
  }

  const BlobFolder& blobs_;
  bool is_image_;
  DType dtype_;
  TwinGraphs graphs_;
  std::vector<Twin> values_;
};

}  // namespace

absl::StatusOr<OpenGraph> RandomOpenGraph(uint32_t seed, const BlobFolder& blobs, int64_t steps) {
  return Generator(seed, blobs).Run(steps);
}

}  // namespace tenon::test
