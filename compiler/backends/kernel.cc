#include "compiler/backends/kernel.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "compiler/backends/tensor_facts.h"
#include "compiler/graph/kernel_shapes.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/own_loops.h"
#include "compiler/graph/walk.h"
#include "compiler/tensor/evaluate.h"
#include "compiler/tensor/read_graph.h"

namespace tenon::backends {
namespace {

te::Tensor Converted(const te::Tensor& tensor, DType dtype) {
  if (tensor->dtype == dtype) return tensor;
  return te::Compute(tensor->name + "." + dtype.name(), tensor->shape,
                     [&](const te::Exprs& index) { return Cast(dtype, tensor(index)); });
}

// Adds the parameter that holds the open extents, if there are any, and defines them all.
std::vector<te::Definition> DefineExtents(const graph::KernelShapes& shapes,
                                          te::Tensors& parameters) {
  const auto is_open = [](const te::Expr& extent) { return !loop::AsInt(extent); };
  te::Exprs open;
  for (const te::Exprs& shape : shapes.given)
    std::ranges::copy_if(shape, std::back_inserter(open), is_open);
  if (open.empty()) return {};
  // The result's extents come last. They follow from the others, so they are never read.
  const int64_t count = std::ssize(open) + std::ranges::count_if(parameters.back()->shape, is_open);
  const te::Tensor& extents =
      parameters.emplace_back(te::Placeholder("extents", loop::kIndex, {count}));
  std::vector<te::Definition> definitions;
  for (size_t i = 0; i < open.size(); ++i) {
    if (IsExtentVariable(open[i])) definitions.push_back({open[i], extents({i})});
  }
  definitions.insert(definitions.end(), shapes.derived.begin(), shapes.derived.end());
  return definitions;
}

}  // namespace

Kernel::Kernel(const graph::Primitive& primitive, std::string name, bool cuts_links)
    : name_(std::move(name)),
      input_count_(primitive.parameters.size()),
      is_empty_(std::ranges::count(primitive.body->shape(), 0) > 0) {
  const graph::KernelShapes shapes = graph::KernelShapes::Of(primitive);
  const graph::Exprs calls = CallsOf(primitive);
  const bool widens = std::ranges::any_of(calls, [](const graph::Expr& call) {
    return call->op().fusion != graph::Fusion::kInjective;
  });
  const auto wide = [&](const te::Tensor& tensor) {
    return widens && tensor->dtype.is_half() ? Converted(tensor, kFloat32) : tensor;
  };
  std::map<graph::Expr, te::Tensor> tensors;
  for (const graph::Expr& parameter : primitive.parameters) {
    parameters_.push_back(te::Placeholder(std::get<graph::Variable>(parameter->payload).name,
                                          parameter->dtype(), shapes.shapes.at(parameter.get())));
    tensors.emplace(parameter, wide(parameters_.back()));
  }
  if (const graph::Expr& call = primitive.body; call->op().loops) {
    const te::Tensor result = te::Placeholder(std::string(call->op().short_name()), call->dtype(),
                                              shapes.shapes.at(call.get()));
    own_loops_ = LoopsOf(call, parameters_, result);
    parameters_.push_back(result);
    extents_ = DefineExtents(shapes, parameters_);
    return;
  }
  for (const graph::Expr& call : calls) {
    te::Tensors arguments;
    for (const graph::Expr& operand : call->operands) {
      const auto* scalar = operand->As<graph::Literal>();
      const auto value = [&](const te::Exprs&) { return te::ElementOf(scalar->value, 0); };
      arguments.push_back(scalar != nullptr ? wide(te::Compute("scalar", {}, value))
                                            : tensors.at(operand));
    }
    const te::Tensor result =
        cuts_links && call->Calls(graph::Role::kLink)
            ? te::Placeholder("link", arguments[0]->dtype, arguments[0]->shape)
            : ComputeOf(call, arguments, shapes.shapes.at(call.get()), std::ssize(steps_),
                        widens && !call->Calls(graph::Role::kConvert));
    tensors.emplace(call, wide(result));
    steps_.push_back({call, std::move(arguments), result});
  }
  parameters_.push_back(Converted(tensors.at(primitive.body), primitive.body->dtype()));
  extents_ = DefineExtents(shapes, parameters_);
}

loop::Function Kernel::With(const loop::Stmt& body) const {
  loop::Function function{.name = name_, .body = IsEmpty(body) ? body : Define(extents_, body)};
  for (const te::Tensor& parameter : parameters_) function.parameters.push_back(parameter.buffer());
  return function;
}

absl::StatusOr<loop::Function> Kernel::Lower(const te::Schedule& schedule) const {
  return te::Lower(schedule, parameters_, name_, {}, extents_);
}

loop::Work Kernel::CountWork() const {
  if (own_loops_ != nullptr) return WorkOf(With(own_loops_));
  loop::WorkCounter counter;
  counter.AddAccesses(output().buffer(), CountForWork(output()->shape));
  for (const te::Tensor& tensor : te::PostOrder({output()})) {
    if (tensor.is_placeholder()) continue;
    const double terms = CountForWork(tensor->shape) * CountForWork(ReducedExtents(tensor));
    counter.Add(tensor.body(), terms);
    if (const auto& reduction = tensor.reduction())
      counter.Add(reduction->combiner.results[0], terms);
  }
  for (const Step& step : steps_) {
    if (step.call->op().is_contraction() && step.result->dtype.is_integer())
      counter.AddOperations(2 * CountForWork(step.result->shape) *
                            CountForWork(ReducedExtents(step.result)));
  }
  return counter.Total(With(loop::Seq({})).parameters);
}

}  // namespace tenon::backends
