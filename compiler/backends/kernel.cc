#include "compiler/backends/kernel.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "base/status.h"
#include "compiler/graph/kernel_shapes.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/loop/passes.h"
#include "compiler/backends/cpu/strategies/chain.h"
#include "compiler/backends/cpu/strategies/contraction.h"
#include "compiler/backends/cpu/strategies/schedules.h"
#include "compiler/backends/cpu/strategies/window.h"
#include "compiler/backends/cpu/strategies/winograd.h"
#include "compiler/backends/gpu/strategies/product.h"
#include "compiler/backends/gpu/strategies/schedules.h"
#include "compiler/backends/tensor_facts.h"
#include "compiler/tensor/evaluate.h"

namespace tenon::strategies {
namespace {

struct KernelTensors {
  te::Tensors parameters;  // The result is last.
  std::optional<te::Tensor> contraction;
  std::optional<ops::WinogradOperands> winograd;  // Of the contraction, if it is such.
  std::optional<te::Tensor> window;
  std::vector<LinkedLayer> earlier;  // If it is a chain that is cut. The rest is of its last layer.

  // Ends a layer, and returns what the next reads.
  te::Tensor Cut(const te::Tensor& output, const ops::Link& link) {
    earlier.push_back(
        {{output, std::exchange(contraction, {}), std::exchange(window, {}).has_value()},
         te::Placeholder("link", output->dtype, output->shape),
         link});
    return earlier.back().placeholder;
  }
};

te::Tensor Converted(const te::Tensor& tensor, DType dtype) {
  if (tensor->dtype == dtype) return tensor;
  return te::Compute(tensor->name + "." + dtype.name(), tensor->shape,
                     [&](const te::Exprs& index) { return Cast(dtype, tensor(index)); });
}

// Within a kernel that does arithmetic, float16 and bfloat16 are float32. Only a cast and the
// result round to them.
KernelTensors ToTensors(const graph::Primitive& primitive, const graph::KernelShapes& shapes,
                        bool cuts_chain) {
  const graph::Exprs calls = CallsOf(primitive);
  const bool widens = std::ranges::any_of(calls, [](const graph::Expr& call) {
    return call->op().fusion != graph::Fusion::kInjective;
  });
  const auto wide = [&](const te::Tensor& tensor) {
    return widens && tensor->dtype.is_half() ? Converted(tensor, kFloat32) : tensor;
  };
  KernelTensors kernel;
  std::map<graph::Expr, te::Tensor> tensors;
  for (const graph::Expr& parameter : primitive.parameters) {
    kernel.parameters.push_back(te::Placeholder(std::get<graph::Variable>(parameter->payload).name,
                                                parameter->dtype(),
                                                shapes.shapes.at(parameter.get())));
    tensors.emplace(parameter, wide(kernel.parameters.back()));
  }
  int64_t position = 0;
  for (const graph::Expr& call : calls) {
    te::Tensors arguments;
    for (const graph::Expr& operand : call->operands) {
      const auto* scalar = operand->As<graph::Literal>();
      const auto value = [&](const te::Exprs&) { return te::ElementOf(scalar->value, 0); };
      arguments.push_back(scalar != nullptr ? wide(te::Compute("scalar", {}, value))
                                            : tensors.at(operand));
    }
    if (cuts_chain && call->Calls(ops::kLink))
      arguments[0] = kernel.Cut(arguments[0], ops::Link::Of(call->attributes()));
    if (call->Calls(ops::kWinogradConv)) kernel.winograd.emplace(arguments, call->attributes());
    const te::Tensor result = ComputeOf(call, std::move(arguments), shapes.shapes.at(call.get()),
                                        position++, widens && !call->Calls("cast"));
    tensors.emplace(call, wide(result));
    if (call->op().fusion == graph::Fusion::kWindow) kernel.window = result;
    if (call->op().fusion == graph::Fusion::kContraction) kernel.contraction = result;
  }
  kernel.parameters.push_back(Converted(tensors.at(primitive.body), primitive.body->dtype()));
  return kernel;
}

// Adds the parameter that holds the open extents, if there are any, and defines them all.
std::vector<te::Definition> DefineExtents(const graph::KernelShapes& shapes,
                                          te::Tensors& parameters) {
  const auto is_open = [](const te::Expr& extent) { return !loop::AsInt(extent); };
  te::Exprs open;
  for (const te::Tensor& input : std::span(parameters).first(parameters.size() - 1)) {
    std::ranges::copy_if(input->shape, std::back_inserter(open), is_open);
  }
  if (open.empty()) return {};
  // The result's extents come last. They follow from the others, so they are never read.
  const int64_t count = std::ssize(open) + std::ranges::count_if(parameters.back()->shape, is_open);
  const te::Tensor& extents =
      parameters.emplace_back(te::Placeholder("extents", loop::kIndex, {count}));
  std::vector<te::Definition> definitions;
  for (const te::Expr& variable : open)
    definitions.push_back({variable, extents({definitions.size()})});
  definitions.insert(definitions.end(), shapes.derived.begin(), shapes.derived.end());
  return definitions;
}

// A primitive whose loops are yet to be chosen.
struct Kernel {
  Kernel(const graph::Primitive& primitive, std::string name, bool cuts_chain = false)
      : name(std::move(name)),
        is_empty(std::ranges::count(primitive.body->shape(), 0) > 0),
        shapes(graph::KernelShapes::Of(primitive)),
        tensors(ToTensors(primitive, shapes, cuts_chain)),
        output(tensors.parameters.back()),
        extents(DefineExtents(shapes, tensors.parameters)) {}

  loop::Function With(const loop::Stmt& body) const {
    loop::Function function{.name = name, .body = IsEmpty(body) ? body : Define(extents, body)};
    for (const te::Tensor& parameter : tensors.parameters)
      function.parameters.push_back(parameter.buffer());
    return function;
  }

  absl::StatusOr<loop::Function> Lower(const te::Schedule& schedule) const {
    return te::Lower(schedule, tensors.parameters, name, {}, extents);
  }

  std::string name;
  bool is_empty;
  graph::KernelShapes shapes;
  KernelTensors tensors;
  te::Tensor output;
  std::vector<te::Definition> extents;
};

// The loops of a strategy that has its own. Null if the kernel takes a schedule.
absl::StatusOr<loop::Stmt> BuildForCpu(const Kernel& kernel, const CpuModel& cpu, Knobs& knobs) {
  const auto& [parameters, product, winograd, window, earlier] = kernel.tensors;
  const te::Tensor& output = kernel.output;
  if (!earlier.empty())
    return BuildChain(earlier, {output, product, window.has_value()}, cpu, knobs);
  if (product && winograd) return BuildWinograd(*winograd, *product, output, cpu, knobs);
  if (product) return BuildContraction(*product, output, te::Region::Whole(output), cpu, knobs);
  return window ? BuildChannelWindow(output, te::Region::Whole(output), cpu, knobs) : nullptr;
}

}  // namespace

absl::StatusOr<loop::Function> LowerKernel(const graph::Primitive& primitive, std::string name,
                                           const std::optional<CpuModel>& cpu, Knobs& knobs) {
  const Kernel kernel(primitive, std::move(name), /*cuts_chain=*/cpu.has_value());
  if (kernel.is_empty) return kernel.With(loop::Seq({}));
  if (cpu) {
    TENON_ASSIGN_OR_RETURN(const loop::Stmt body, BuildForCpu(kernel, *cpu, knobs));
    if (body != nullptr) return kernel.With(body);
  }
  TENON_ASSIGN_OR_RETURN(loop::Function function,
                         kernel.Lower(cpu ? ScheduleForCpu(kernel.output, *cpu, knobs)
                                          : SchedulePlainly(kernel.output)));
  if (!kernel.extents.empty()) function.body = SpecializeVectors(function.body);
  return function;
}

absl::StatusOr<loop::Function> LowerGpuKernel(const graph::Primitive& primitive, std::string name,
                                              const loop::GpuModel& gpu, Knobs& knobs) {
  const Kernel kernel(primitive, std::move(name));
  if (kernel.is_empty) return kernel.With(loop::Seq({}));
  if (const std::optional<te::Tensor>& window = kernel.tensors.window) {
    if (const loop::Stmt product = BuildGpuProduct(*window, kernel.output, gpu, knobs))
      return kernel.With(product);
  }
  TENON_ASSIGN_OR_RETURN(const te::Schedule schedule, ScheduleForGpu(kernel.output));
  return kernel.Lower(schedule);
}

loop::Work WorkOf(const graph::Primitive& primitive) {
  const Kernel kernel(primitive, "");
  const auto count = [](const te::Exprs& shape) {
    return loop::WorkCounter::Count(Product(shape));
  };
  loop::WorkCounter counter;
  counter.AddAccesses(kernel.output.buffer(), count(kernel.output->shape));
  for (const te::Tensor& tensor : te::PostOrder({kernel.output})) {
    if (tensor.is_placeholder()) continue;
    const double terms = count(tensor->shape) * count(ReducedExtents(tensor));
    counter.Add(tensor.body(), terms);
    if (const auto& reduction = tensor.reduction())
      counter.Add(reduction->combiner.results[0], terms);
  }
  loop::Work work = counter.Total(kernel.With(loop::Seq({})).parameters);
  // The formula is the direct sum, which the kernel does only for rare tiles.
  if (const auto& winograd = kernel.tensors.winograd) {
    work.flops =
        2 * count(winograd->tiles) *
        count({winograd->transforms.points(), winograd->data->shape[3], kernel.output->shape[3]});
    work.bytes += (count(winograd->panels->shape) - count(winograd->taps->shape)) *
                  static_cast<double>(winograd->panels->dtype.bytes());
  }
  return work;
}

}  // namespace tenon::strategies
