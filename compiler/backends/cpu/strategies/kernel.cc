#include "compiler/backends/cpu/strategies/kernel.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "base/status.h"
#include "compiler/backends/cpu/strategies/attention.h"
#include "compiler/backends/cpu/strategies/chain.h"
#include "compiler/backends/cpu/strategies/coarse_product.h"
#include "compiler/backends/cpu/strategies/contraction.h"
#include "compiler/backends/cpu/strategies/interleave.h"
#include "compiler/backends/cpu/strategies/parts.h"
#include "compiler/backends/cpu/strategies/pieces.h"
#include "compiler/backends/cpu/strategies/plain.h"
#include "compiler/backends/cpu/strategies/schedules.h"
#include "compiler/backends/cpu/strategies/tasks.h"
#include "compiler/backends/cpu/strategies/transpose.h"
#include "compiler/backends/cpu/strategies/window.h"
#include "compiler/backends/cpu/strategies/winograd.h"
#include "compiler/backends/kernel.h"
#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/passes.h"
#include "compiler/ops/coarse.h"
#include "compiler/ops/panels.h"

namespace tenon::backends {
namespace {

using graph::Fusion;
using graph::Role;

// So few take less time than handing them to another thread.
constexpr int64_t kElementsOfOneTask = 4096;

// The loops of a strategy that builds its own. Null if the kernel takes a schedule.
absl::StatusOr<loop::Stmt> BuildLoops(const Kernel& kernel, const CpuModel& cpu, Knobs& knobs) {
  if (kernel.own_loops() != nullptr) return GroupIntoTasks(kernel.own_loops());
  if (const auto attention = Attention::Of(kernel)) return BuildAttention(*attention, cpu, knobs);
  const te::Tensor& output = kernel.output();
  std::vector<LinkedLayer> earlier;
  std::optional<Contraction> contraction;  // These two describe the layer after the last link.
  bool is_window = false;
  for (const auto& [call, arguments, result] : kernel.steps()) {
    if (call->Calls(Role::kWinograd))
      return BuildWinograd({arguments, call->attributes()}, result, output, cpu, knobs);
    if (call->Calls(ops::kCoarseProduct))
      return BuildCoarseProduct({call, arguments, result}, output, cpu);
    if (call->op().fusion == Fusion::kPacked) contraction = Contraction::Recognize(result);
    if (call->op().fusion == Fusion::kWindow) is_window = true;
    if (call->Calls(Role::kLink)) {
      earlier.push_back(
          {{arguments[0], std::exchange(contraction, {}), std::exchange(is_window, false)},
           result,
           ops::Link::Of(call->attributes())});
    }
  }
  if (!earlier.empty()) return BuildChain(earlier, {output, contraction, is_window}, cpu, knobs);
  if (contraction) return BuildWholeContraction(*contraction, output, cpu, knobs);
  if (is_window) return BuildChannelWindow(output, te::Region::Whole(output), cpu, knobs);
  for (const auto build : {BuildTranspose, BuildInterleave, BuildRowsInPieces}) {
    if (loop::Stmt loops = build(output, cpu)) return loops;
  }
  return loop::Stmt();
}

absl::StatusOr<loop::Function> LowerSchedule(const Kernel& kernel, const te::Schedule& schedule) {
  TENON_ASSIGN_OR_RETURN(loop::Function function, kernel.Lower(schedule));
  if (kernel.has_open_extents()) function.body = SpecializeVectors(function.body);
  return function;
}

}  // namespace

absl::StatusOr<loop::Function> LowerForCpu(const graph::Primitive& primitive, std::string name,
                                           const CpuModel& cpu, Knobs& knobs) {
  const Kernel kernel(primitive, std::move(name), /*cuts_links=*/true);
  if (kernel.is_empty()) return kernel.With(loop::Seq({}));
  const auto lower_part = [&](const graph::Primitive& part, size_t position) {
    return knobs.Within(absl::StrCat("part", position + 1),
                        [&] { return LowerForCpu(part, "", cpu, knobs); });
  };
  TENON_ASSIGN_OR_RETURN(
      const loop::Stmt body,
      PartsOf(primitive).empty()
          ? BuildLoops(kernel, cpu, knobs)
          : BuildParts(primitive, kernel.With(loop::Seq({})).parameters, cpu, lower_part));
  TENON_ASSIGN_OR_RETURN(loop::Function function,
                         body != nullptr
                             ? kernel.With(body)
                             : LowerSchedule(kernel, ScheduleForCpu(kernel.output(), cpu, knobs)));
  // Its tasks suit typical extents, and a decoder's step has far smaller ones.
  const auto is_light = [](const Kernel::Step& step) {
    return step.call->op().fusion <= Fusion::kInjective;
  };
  if (kernel.has_open_extents() && std::ranges::all_of(kernel.steps(), is_light))
    function.body =
        InOneTaskIf(Le(Product(kernel.output()->shape), kElementsOfOneTask), function.body);
  return function;
}

absl::StatusOr<loop::Function> LowerPlainly(const graph::Primitive& primitive, std::string name) {
  const Kernel kernel(primitive, std::move(name));
  if (kernel.is_empty()) return kernel.With(loop::Seq({}));
  if (kernel.own_loops() != nullptr) return kernel.With(GroupIntoTasks(kernel.own_loops()));
  return LowerSchedule(kernel, SchedulePlainly(kernel.output()));
}

loop::Work WorkOnCpu(const graph::Primitive& primitive, const CpuModel& cpu) {
  const Kernel kernel(primitive, "");
  loop::Work work = kernel.CountWork();
  for (const auto& [call, arguments, result] : kernel.steps()) {
    if (work.flops > 0 && ops::PanelLayout::IsGrouped(call->attributes())) {
      const double flops = 2 * CountForWork(result->shape) * CountForWork(ReducedExtents(result));
      work.saved_flops += flops - flops / static_cast<double>(cpu.InGroups(call->dtype()).depth);
    }
    if (!call->Calls(Role::kWinograd)) continue;
    // The formula is the direct sum, which the kernel does only for rare tiles.
    const ops::WinogradOperands winograd(arguments, call->attributes());
    work.flops -= 2 * CountForWork(result->shape) * CountForWork(ReducedExtents(result));
    work.flops +=
        2 * CountForWork(winograd.tiles) *
        CountForWork({winograd.transforms.points(), winograd.data->shape[3], result->shape[3]});
    work.bytes += (CountForWork(winograd.panels->shape) - CountForWork(winograd.taps->shape)) *
                  static_cast<double>(winograd.panels->dtype.bytes());
  }
  return work;
}

}  // namespace tenon::backends
