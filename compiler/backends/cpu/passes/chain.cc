// Joins kernels that follow each other, where the tensor between them would not stay in the cache:
// the layers of an inverted residual block, or attention's two products and its softmax.

#include "compiler/ops/chain.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/status.h"
#include "compiler/backends/cpu/passes/passes.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/loop/fold.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/window.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Exprs;
using graph::Fusion;
using graph::Primitive;
using graph::Role;

constexpr int kMostLayers = 6;
// Each matrix of a stack is one task, so fewer would leave threads idle.
constexpr int64_t kFewestMatrices = 4;
// Each row of an image is a separate product, so it must fill a few register tiles.
constexpr int64_t kFewestTilesInRow = 4;
// The time saved by keeping one element in the cache, counted in multiplications.
constexpr double kSavingPerElement = 5;

// One kernel, or a chain of them, that a later kernel may join.
struct Layers {
  ops::Link link;  // How the newest layer reads `input`.
  Expr input;      // Null if it reads all its parameters row by row.
  double multiplications = 0;
  int64_t weight_bytes = 0;  // Of the weights that each row reads.
  int count = 1;
};

std::optional<Layers> ProductLayer(const Expr& call) {
  const Expr& left = call->operands[0];
  const Expr& panels = call->operands[1];
  if (left->rank() != call->rank() ||
      !std::equal(left->shape().begin(), left->shape().end() - 1, call->shape().begin()))
    return std::nullopt;
  return Layers{.link = {.axis = call->rank() - 2},
                .input = left,
                .weight_bytes = ElementCount({panels->shape().end() - 3, panels->shape().end()}) *
                                panels->dtype().bytes()};
}

std::optional<Layers> WindowLayer(const Expr& call) {
  if (call->rank() != 4) return std::nullopt;
  const graph::Attributes& attributes = call->attributes();
  Layers layer{.input = call->operands[0]};
  graph::Ints size;
  int64_t inputs = 1;
  if (call->Calls(Role::kConvolution) && call->op().fusion == Fusion::kPacked) {
    size = attributes.List("size");
    inputs = layer.input->shape()[3];
    layer.weight_bytes = ElementCount(call->operands[1]->shape()) * call->dtype().bytes();
  } else if (call->Calls(Role::kConvolution)) {
    size = call->operands[1]->shape();
    if (size[2] != 1 || size[3] != layer.input->shape()[3]) return std::nullopt;
  } else if (call->Calls(Role::kPool) && attributes.Text("layout") == "NHWC") {
    size = attributes.List("pool_size");
  } else {
    return std::nullopt;
  }
  if (size[1] > CpuModel::kWidestWindow) return std::nullopt;
  layer.link = {.axis = 1,
                .stride = attributes.List("strides")[0],
                .reach = (size[0] - 1) * attributes.List("dilation")[0] + 1,
                .padding = ops::PaddingOf(attributes)[0]};
  layer.multiplications = static_cast<double>(ElementCount(call->shape())) *
                          static_cast<double>(size[0] * size[1] * inputs);
  return layer;
}

std::optional<Layers> LayerOf(const Primitive& kernel) {
  const Exprs calls = CallsOf(kernel);
  const auto is_unfit = [](const Expr& node) {
    return HasOpenExtent(node->type) || node->dtype().is_half() || ElementCount(node->shape()) == 0;
  };
  if (kernel.body->dtype() != kFloat32 || std::ranges::any_of(PostOrder(kernel.body), is_unfit))
    return std::nullopt;
  for (const Expr& call : calls) {
    if (call->Calls(Role::kMatrixProduct) && call->op().fusion == Fusion::kPacked)
      return ProductLayer(call);
    if (call->op().fusion >= Fusion::kWindow) return WindowLayer(call);
  }
  const auto is_of_rows = [](const Expr& call) { return call->op().fusion == Fusion::kRow; };
  const auto keeps_rows = [&](const Expr& call) {
    return call->op().fusion == Fusion::kElementwise ||
           (is_of_rows(call) && call->shape() == kernel.body->shape());
  };
  if (std::ranges::none_of(calls, is_of_rows) || !std::ranges::all_of(calls, keeps_rows))
    return std::nullopt;
  return Layers{.link = {.axis = kernel.body->rank() - 2}};
}

bool ReadsByRows(const Primitive& kernel, const Layers& layer, const Expr& parameter) {
  if (layer.input == nullptr) return parameter->shape() == kernel.body->shape();
  int64_t uses = 0;
  for (const Expr& call : CallsOf(kernel)) uses += std::ranges::count(call->operands, parameter);
  return layer.input == parameter && uses == 1;
}

// `body`, with what `copies` gives for its parameters.
ops::Built Copy(const Expr& body, std::unordered_map<Expr, Expr> copies) {
  for (const Expr& node : PostOrder(body)) {
    if (copies.contains(node)) continue;
    Exprs operands;
    for (const Expr& operand : node->operands) operands.push_back(copies.at(operand));
    TENON_ASSIGN_OR_RETURN(copies[node], WithOperands(node, std::move(operands)));
  }
  return copies.at(body);
}

// One call in place of `call` and the call that is its argument at `position`.
ops::Built Join(const Expr& call, size_t position, const ops::Link& link) {
  Exprs parameters;
  Exprs arguments;
  const auto pass = [&](const Expr& argument) {
    arguments.push_back(argument);
    return parameters.emplace_back(
        graph::MakeVariable(absl::StrCat("p", parameters.size()), argument->type.tensor));
  };
  const Primitive& last = *call->operands[0]->As<Primitive>();
  std::unordered_map<Expr, Expr> copies;
  for (size_t i = 0; i < last.parameters.size(); ++i) {
    const Expr& argument = call->operands[i + 1];
    if (i != position) {
      copies[last.parameters[i]] = pass(argument);
      continue;
    }
    const Primitive& first = *argument->operands[0]->As<Primitive>();
    std::unordered_map<Expr, Expr> own;
    for (size_t j = 0; j < first.parameters.size(); ++j)
      own[first.parameters[j]] = pass(argument->operands[j + 1]);
    TENON_ASSIGN_OR_RETURN(
        copies[last.parameters[i]],
        ops::Builder(first.body->origin)(ops::kLink, {Copy(first.body, own)}, link.attributes()));
  }
  TENON_ASSIGN_OR_RETURN(Expr body, Copy(last.body, copies));
  return graph::MakeKernelCall({std::move(parameters), std::move(body)}, arguments);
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
    for (size_t i = 0; i < kernel->parameters.size(); ++i) {
      const Expr& argument = call->operands[i + 1];
      const auto before = chains_.find(argument);
      if (before == chains_.end() || uses_[original->operands[i + 1].get()] > 1 ||
          argument->device != call->device ||
          !ReadsByRows(*kernel, *layers, kernel->parameters[i]) ||
          !Pays(before->second, argument, *layers, call))
        continue;
      layers->multiplications += before->second.multiplications;
      layers->weight_bytes += before->second.weight_bytes;
      layers->count += before->second.count;
      TENON_ASSIGN_OR_RETURN(call, Join(call, i, layers->link));
      break;
    }
    chains_.emplace(call, *layers);
    return call;
  }

 private:
  bool Pays(const Layers& before, const Expr& between, const Layers& next,
            const Expr& result) const {
    const ops::Link& link = next.link;
    if (link.axis < 1 || link.axis != before.link.axis || link.stride > link.reach ||
        before.count == kMostLayers ||
        ElementCount(between->shape()) * kFloat32.bytes() <= cpu_.l2_bytes ||
        before.weight_bytes + next.weight_bytes > cpu_.l2_bytes / 4)
      return false;
    const int64_t stack_size =
        ElementCount({between->shape().begin(), between->shape().begin() + link.axis});
    if (link.axis == between->rank() - 2) return stack_size >= kFewestMatrices;

    const int64_t bands = loop::CeilDivide(ops::kChainTasks, stack_size);
    const double repeated = static_cast<double>((link.reach - link.stride) * (bands - 1)) /
                            static_cast<double>(between->shape()[1]);
    return result->shape()[1] >= bands &&
           result->shape()[2] >= kFewestTilesInRow * cpu_.Tile(kFloat32).rows &&
           repeated * before.multiplications <=
               kSavingPerElement * static_cast<double>(ElementCount(between->shape()));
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
