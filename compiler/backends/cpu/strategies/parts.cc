#include "compiler/backends/cpu/strategies/parts.h"

#include <algorithm>

#include "base/status.h"
#include "compiler/backends/cpu/strategies/rows.h"
#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/loop/walk.h"
#include "compiler/ops/shapes.h"
#include "compiler/tensor/bounds.h"
#include "compiler/tensor/evaluate.h"

namespace tenon::backends {
namespace {

using loop::Buffer;
using loop::Expr;
using loop::Exprs;
using loop::Stmt;

Exprs Moved(Exprs index, const Exprs& start) {
  for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = start[axis] + index[axis];
  return index;
}

// Stores `value` of each index within a region.
Stmt Fill(const Buffer& result, const te::Region& region, const CpuModel& cpu,
          absl::FunctionRef<Expr(const Exprs& index)> value) {
  if (loop::AsInt(Product(region.extents)) == 0) return nullptr;
  const int64_t width = loop::IntValue(region.extents.back());
  const int64_t lanes = std::min(cpu.Lanes(result->dtype), width);
  return ForEachRow(region.extents, 1, [&](const Exprs& row) {
    return ForEachWholeVector(0, width, lanes, [&](const Expr& start) {
      return loop::For("lane", lanes, loop::LoopKind::kVectorized, [&](const Expr& lane) {
        Exprs index = row;
        index.push_back(start + lane);
        return Store(result, Moved(index, region.start), value(index));
      });
    });
  });
}

// Fills the margins of a pad, and narrows `inside` to what they leave.
Stmt FillMargins(const graph::Node& pad, const Buffer& result, const CpuModel& cpu,
                 te::Region& inside) {
  const graph::Ints& widths = pad.attributes().List("pad_width");
  const Expr fill =
      Cast(result->dtype, te::ElementOf(pad.operands[1]->As<graph::Literal>()->value, 0));
  loop::Stmts fills;
  for (int64_t axis = 0; axis < pad.rank(); ++axis) {
    for (const int side : {0, 1}) {
      te::Region margin = inside;
      margin.extents[axis] = widths[2 * axis + side];
      margin.start[axis] = side == 0 ? 0 : result->shape[axis] - margin.extents[axis];
      fills.push_back(Fill(result, margin, cpu, [&](const Exprs&) { return Expr(fill); }));
    }
    inside.start[axis] = widths[2 * axis];
    inside.extents[axis] = pad.operands[0]->shape()[axis];
  }
  return Seq(fills);
}

}  // namespace

std::vector<graph::Primitive> PartsOf(const graph::Primitive& kernel) {
  const graph::Expr& last = kernel.body;
  const bool joins = last->Calls(graph::Role::kJoin);
  const auto is_layer = [](const graph::Expr& call) {
    return call->op().fusion >= graph::Fusion::kWindow;
  };
  if ((!joins && !last->Calls("nn.pad")) || std::ranges::none_of(CallsOf(kernel), is_layer))
    return {};
  std::vector<graph::Primitive> parts;
  for (const graph::Expr& operand :
       std::span(last->operands).first(joins ? last->operands.size() : 1))
    parts.push_back({kernel.parameters, operand});
  return parts;
}

absl::StatusOr<Stmt> BuildParts(
    const graph::Primitive& kernel, const std::vector<Buffer>& buffers, const CpuModel& cpu,
    absl::FunctionRef<absl::StatusOr<loop::Function>(const graph::Primitive&, size_t)> lower) {
  const graph::Node& last = *kernel.body;
  const Buffer& result = buffers.back();
  const std::vector<Buffer> inputs(buffers.begin(), buffers.end() - 1);
  const bool joins = last.Calls(graph::Role::kJoin);
  te::Region place{Exprs(last.rank(), 0), result->shape};
  loop::Stmts steps = {joins ? nullptr : FillMargins(last, result, cpu, place)};
  const std::vector<graph::Primitive> parts = PartsOf(kernel);
  for (size_t i = 0; i < parts.size(); ++i) {
    place.extents = te::ToExprs(parts[i].body->shape());
    if (const auto given = std::ranges::find(kernel.parameters, parts[i].body);
        given != kernel.parameters.end()) {
      const Buffer& source = inputs[given - kernel.parameters.begin()];
      steps.push_back(
          Fill(result, place, cpu, [&](const Exprs& index) { return Load(source, index); }));
    } else {
      TENON_ASSIGN_OR_RETURN(loop::Function part, lower(parts[i], i));
      const Buffer own = part.parameters.back();
      part.parameters.pop_back();
      const Stmt body = ReplaceBuffers(part.body, part.parameters, inputs);
      steps.push_back(RewriteAccesses(body, [&](loop::Access& access) {
        if (access.buffer == own) access = {result, Moved(access.indices, place.start)};
      }));
    }
    if (!joins) break;
    const int64_t axis = *ops::NormalAxis(last.attributes().Int("axis"), last.rank());
    place.start[axis] = place.start[axis] + place.extents[axis];
  }
  return Seq(steps);
}

}  // namespace tenon::backends
