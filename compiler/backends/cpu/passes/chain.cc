// Joins kernels that follow each other, where the tensor between them would not stay in the cache:
// the layers of an inverted residual block, or attention's two products and its softmax.

#include "compiler/ops/chain.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/status.h"
#include "compiler/backends/cpu/passes/passes.h"
#include "compiler/backends/cpu/passes/splice.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/loop/fold.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/panels.h"
#include "compiler/ops/shapes.h"
#include "compiler/ops/window.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Exprs;
using graph::Fusion;
using graph::Primitive;
using graph::Role;

constexpr int kMostLayers = 6;
constexpr int64_t kWidestLinkedWindow = 7;
// Each row of an image is a separate product, so it must fill a few register tiles.
constexpr int64_t kFewestTilesInRow = 4;
// The time saved by keeping one element in the cache, counted in multiplications.
constexpr double kSavingPerElement = 5;

// One kernel, or a chain of them, that a later kernel may join.
struct Layers {
  ops::Link link;  // How the newest layer reads `input`.
  Expr input;      // Null if it reads all its parameters row by row.
  double multiplications = 0;
  double weight_bytes = 0;  // Of the weights that each row reads.
  int count = 1;
  // Whether the newest layer's result has a row for each of the model's positions, and a column
  // too, as attention's scores do. It then grows as the square of its inputs.
  bool is_square = false;
  bool is_common = false;  // Of float32 or bytes. The choices for speed are made for nothing else.
};

// The shapes that the choices here are made for.
Shape Typical(const Expr& tensor) {
  Shape shape;
  for (const graph::Extent& extent : tensor->extents())
    shape.push_back(extent.constant().value_or(std::clamp<int64_t>(extent.typical(), 1, 1 << 14)));
  return shape;
}

double TypicalSize(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
}

std::optional<Layers> ProductLayer(const Expr& call) {
  const Expr& left = call->operands[0];
  const Expr& panels = call->operands[1];
  const graph::Extents own = left->extents();
  if (left->rank() != call->rank() ||
      !std::equal(own.begin(), own.end() - 1, call->extents().begin()))
    return std::nullopt;
  const Shape shape = Typical(panels);
  return Layers{.link = {.axis = call->rank() - 2},
                .input = left,
                .weight_bytes = TypicalSize(std::span(shape).last(3)) *
                                static_cast<double>(panels->dtype().bytes())};
}

std::optional<Layers> WindowLayer(const Expr& call) {
  if (call->rank() != 4 || call->shape()[3] == kOpenExtent ||
      (call->operands.size() > 1 && HasOpenExtent(call->operands[1]->type)))
    return std::nullopt;
  const graph::Attributes& attributes = call->attributes();
  Layers layer{.input = call->operands[0]};
  graph::Ints size;
  int64_t inputs = 1;
  if (call->Calls(Role::kConvolution) && call->op().fusion == Fusion::kPacked) {
    size = attributes.List("size");
    inputs = layer.input->shape()[3];
    layer.weight_bytes = static_cast<double>(call->operands[1]->type.tensor.bytes());
  } else if (call->Calls(Role::kConvolution)) {
    size = call->operands[1]->shape();
    inputs = size[2];
    if ((inputs != 1 && !call->Calls(ops::kNarrowConv)) || size[3] != layer.input->shape()[3])
      return std::nullopt;
  } else if (call->Calls(Role::kPool) && attributes.Text("layout") == "NHWC") {
    size = attributes.List("pool_size");
  } else {
    return std::nullopt;
  }
  if (size[1] > kWidestLinkedWindow) return std::nullopt;
  layer.link = {.axis = 1,
                .stride = attributes.List("strides")[0],
                .reach = (size[0] - 1) * attributes.List("dilation")[0] + 1,
                .padding = ops::PaddingOf(attributes)[0]};
  layer.multiplications =
      TypicalSize(Typical(call)) * static_cast<double>(size[0] * size[1] * inputs);
  if (ops::PanelLayout::IsGrouped(attributes))
    layer.multiplications /= static_cast<double>(attributes.Int("group"));
  return layer;
}

// The mean of integers widens its terms, and so has no schedule by rows.
bool ReducesRows(const Expr& call) {
  if (!call->dtype().is_float()) return false;
  if (call->op().fusion == Fusion::kRow) return true;
  return call->op().fusion == Fusion::kReduce && call->attributes().Flag("keepdims") &&
         *ops::ReducedAxes(call->attributes(), call->rank()) == graph::Ints{call->rank() - 1};
}

// Whether two stacks have as many matrices, of as many rows.
bool HasSameRows(const Expr& a, const Expr& b) {
  if (a->rank() < 2 || b->rank() < 2) return false;
  const graph::Extents x = a->extents();
  const graph::Extents y = b->extents();
  return x.end()[-2] == y.end()[-2] &&
         Product(std::span(x).first(x.size() - 2)) == Product(std::span(y).first(y.size() - 2));
}

// Whether a call only groups the matrices of a stack in another way.
bool Restacks(const Expr& call) {
  return call->Calls(Role::kView) && HasSameRows(call, call->operands[0]) &&
         call->extents().back() == call->operands[0]->extents().back();
}

bool IsByte(DType dtype) { return dtype == kInt8 || dtype == kUInt8; }

std::optional<Layers> LayerOf(const Primitive& kernel) {
  const Exprs calls = CallsOf(kernel);
  const auto is_unfit = [](const Expr& call) {
    return TouchesEmptyTensor(*call) || call->op().fusion == Fusion::kOpaque;
  };
  const DType dtype = kernel.body->dtype();
  if ((!dtype.is_float() && !IsByte(dtype)) || std::ranges::any_of(calls, is_unfit))
    return std::nullopt;
  for (const Expr& call : calls) {
    if (call->Calls(Role::kMatrixProduct) && call->op().fusion == Fusion::kPacked)
      return ProductLayer(call);
    if (call->op().fusion >= Fusion::kWindow) return WindowLayer(call);
  }
  const auto keeps_rows = [&](const Expr& call) {
    return call->op().fusion <= Fusion::kInjective ||
           (ReducesRows(call) && HasSameRows(call, kernel.body));
  };
  if (std::ranges::none_of(calls, ReducesRows) || !std::ranges::all_of(calls, keeps_rows) ||
      kernel.body->op().fusion == Fusion::kReduce || kernel.body->shape().back() == 1 ||
      kernel.body->shape().end()[-2] == 1)
    return std::nullopt;
  return Layers{.link = {.axis = kernel.body->rank() - 2}};
}

bool HasCommonDTypes(const Primitive& kernel) {
  const auto is_half = [](const Expr& node) { return node->dtype().is_half(); };
  return (kernel.body->dtype() == kFloat32 || IsByte(kernel.body->dtype())) &&
         std::ranges::none_of(PostOrder(kernel.body), is_half);
}

bool ReadsByRows(const Primitive& kernel, const Layers& layer, const Expr& parameter) {
  std::unordered_set<Expr> readers = {parameter};
  int64_t uses = 0;
  bool keeps_rows = HasSameRows(parameter, kernel.body);
  for (const Expr& call : CallsOf(kernel)) {
    uses += std::ranges::count(call->operands, parameter);
    if (std::ranges::none_of(call->operands, [&](const Expr& x) { return readers.contains(x); }))
      continue;
    readers.insert(call);
    keeps_rows &= (call->op().fusion != Fusion::kInjective || Restacks(call)) &&
                  HasSameRows(call, kernel.body);
  }
  return layer.input == nullptr ? keeps_rows : layer.input == parameter && uses == 1;
}

const Expr& BeforeView(const Expr& tensor) {
  return Restacks(tensor) ? tensor->operands[0] : tensor;
}

// One call in place of `call` and the call that gives its argument at `position`.
ops::Built Join(const Expr& call, size_t position, const ops::Link& link) {
  Splice splice;
  const ops::Built body = splice.Inline(call, [&](size_t i, const Expr& argument) -> ops::Built {
    if (i != position) return splice.Pass(argument);
    const Expr& producer = BeforeView(argument);
    const ops::Builder build(producer->operands[0]->As<Primitive>()->body->origin);
    TENON_ASSIGN_OR_RETURN(Expr linked,
                           build(ops::kLink, {splice.Inline(producer)}, link.attributes()));
    if (producer == argument) return linked;
    Exprs operands = {linked};
    for (const Expr& extent : argument->operands | std::views::drop(1))
      operands.push_back(splice.Pass(extent));
    return WithOperands(argument, std::move(operands));
  });
  return std::move(splice).Finish(body);
}

class Chainer {
 public:
  Chainer(const Exprs& order, const CpuModel& cpu, OwnsDevice owns)
      : cpu_(cpu), owns_(owns), varying_(VaryingNodes(order)) {
    for (const Expr& node : order) {
      for (const Expr& operand : node->operands) ++uses_[operand.get()];
    }
  }

  ops::Built operator()(const Expr& original, Exprs operands) {
    TENON_ASSIGN_OR_RETURN(Expr call, WithOperands(original, std::move(operands)));
    const auto* kernel = call->Is<graph::Call>() ? call->operands[0]->As<Primitive>() : nullptr;
    if (kernel == nullptr || !varying_.contains(original.get()) || !owns_(call->device))
      return call;
    std::optional<Layers> layers = LayerOf(*kernel);
    if (!layers) return call;
    layers->is_common = HasCommonDTypes(*kernel);
    layers->is_square = HasTwoVaryingFactors(*kernel, *original) && IsSquare(call, *layers);
    for (size_t i = 0; i < kernel->parameters.size(); ++i) {
      const Expr& given = original->operands[i + 1];
      const Expr argument = BeforeView(call->operands[i + 1]);
      const auto before = chains_.find(argument);
      if (before == chains_.end() || uses_[given.get()] > 1 || uses_[BeforeView(given).get()] > 1 ||
          (Restacks(given) && !before->second.is_square) || argument->device != call->device ||
          !ReadsByRows(*kernel, *layers, kernel->parameters[i]) ||
          !Pays(before->second, argument, *layers, call))
        continue;
      layers->multiplications += before->second.multiplications;
      layers->weight_bytes += before->second.weight_bytes;
      layers->count += before->second.count;
      layers->is_square |= before->second.is_square && layers->input == nullptr;
      ops::Link link = layers->link;
      link.axis = before->second.link.axis;
      TENON_ASSIGN_OR_RETURN(call, Join(call, i, link));
      break;
    }
    chains_.emplace(call, *layers);
    return call;
  }

 private:
  bool HasTwoVaryingFactors(const Primitive& kernel, const graph::Node& call) const {
    return std::ranges::any_of(CallsOf(kernel), [&](const Expr& product) {
      if (!product->Calls(Role::kMatrixProduct)) return false;
      const auto right = std::ranges::find(kernel.parameters, product->operands[1]);
      return right != kernel.parameters.end() &&
             varying_.contains(call.operands[1 + (right - kernel.parameters.begin())].get());
    });
  }

  // Whether a product's result is open in both of its sides, or else far larger than its operands
  // and the cache.
  bool IsSquare(const Expr& call, const Layers& layer) const {
    constexpr double kFar = 4;
    const Shape shape = Typical(call);
    const double bytes = TypicalSize(std::span(shape).last(2)) * sizeof(float);
    return std::ranges::count(std::span(call->shape()).last(2), kOpenExtent) == 2 ||
           bytes > kFar * std::max(layer.weight_bytes, static_cast<double>(cpu_.l2_bytes));
  }

  bool Pays(const Layers& before, const Expr& between, const Layers& next,
            const Expr& result) const {
    const ops::Link& link = next.link;
    const bool is_of_matrices = link.axis == result->rank() - 2;
    if (is_of_matrices != (before.link.axis == between->rank() - 2) || link.stride > link.reach ||
        before.count == kMostLayers)
      return false;
    if (before.is_square) return true;
    if (!before.is_common || !next.is_common) return false;
    const Shape shape = Typical(between);
    const double size = TypicalSize(shape);
    const auto cache = static_cast<double>(cpu_.l2_bytes);
    if (link.axis < 1 || link.axis != before.link.axis ||
        size * static_cast<double>(between->dtype().bytes()) <= cache ||
        before.weight_bytes + next.weight_bytes > cache / 4)
      return false;
    const auto stack_size = static_cast<int64_t>(TypicalSize(std::span(shape).first(link.axis)));
    if (is_of_matrices) return stack_size >= ops::kFewestMatrices;
    const int64_t bands = loop::CeilDivide(ops::kChainTasks, stack_size);
    const double repeated = static_cast<double>((link.reach - link.stride) * (bands - 1)) /
                            static_cast<double>(shape[1]);
    const Shape image = Typical(result);
    return image[1] >= bands && image[2] >= kFewestTilesInRow * cpu_.Tile(kFloat32).rows &&
           repeated * before.multiplications <= kSavingPerElement * size;
  }

  const CpuModel& cpu_;
  OwnsDevice owns_;
  std::unordered_set<const graph::Node*> varying_;
  std::unordered_map<const graph::Node*, int> uses_;
  std::unordered_map<Expr, Layers> chains_;  // The calls that a later one could join.
};

}  // namespace

absl::StatusOr<graph::Expr> ChainKernels(const graph::Expr& function, const CpuModel& cpu,
                                         OwnsDevice owns) {
  Chainer chainer(PostOrder(function), cpu, owns);
  return graph::Rewrite(function, [&](const Expr& original, Exprs operands) {
    return chainer(original, std::move(operands));
  });
}

}  // namespace tenon::backends
