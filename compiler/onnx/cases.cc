#include "compiler/onnx/cases.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "compiler/onnx/flow.h"

namespace tenon::onnx_import {
namespace {

// Each is a copy of the model's bytecode, and may have kernels of its own.
constexpr int kMaxConversions = 8;

int Merit(const Cases::Conversion& conversion) {
  if (!conversion.outputs.ok()) return 0;
  return conversion.has_declared_ranks ? 2 : 1;
}

}  // namespace

absl::StatusOr<Values> Guarded(const Values& outputs, const Extent& condition,
                               const std::string& message) {
  if (outputs.empty()) return outputs;
  Composer& composer = outputs[0].composer();
  Values failures;
  for (const Value& output : outputs) {
    Extents shape = output.shape();
    std::ranges::replace_if(shape, &Extent::is_open, 1);
    failures.push_back(output.Like(0).Require(condition, message).Broadcast(shape));
  }
  return Choose(composer.Integer(condition).Cast(kBool), outputs, failures, /*time=*/0);
}

absl::StatusOr<Values> Cases::ConvertAll(absl::FunctionRef<Conversion()> convert) {
  conversions_left_ = kMaxConversions;
  return Explore({}, convert).outputs;
}

bool Cases::Take(const Extent& condition, const std::string& origin) {
  const bool is_from_inputs = composer_.extents().IsFromInputs(condition);
  // Any other condition has new symbols in each conversion.
  const auto made = std::ranges::find_if(decisions_, [&](const Decision& each) {
    return is_from_inputs ? each.condition == condition
                          : !each.is_from_inputs && each.origin == origin;
  });
  if (made != decisions_.end()) return made->side;
  return decisions_.emplace_back(condition, origin, is_from_inputs, condition.typical() != 0).side;
}

Cases::Conversion Cases::Explore(const std::vector<Decision>& first,
                                 absl::FunctionRef<Conversion()> convert) {
  if (conversions_left_-- <= 0) return {Unsupported("it has too many branches on its shapes")};
  decisions_ = first;
  Conversion result = convert();
  for (std::vector<Decision> made = decisions_; made.size() > first.size(); made.pop_back()) {
    const Decision decision = made.back();
    if (!decision.is_from_inputs && Merit(result) == 2) continue;
    made.back().side = !decision.side;
    result = Merge(decision, std::move(result), Explore(made, convert));
  }
  return result;
}

Cases::Conversion Cases::Merge(const Decision& decision, Conversion taken, Conversion other) {
  Extent holds = decision.side ? decision.condition : 1 - decision.condition;
  if (Merit(other) > Merit(taken)) {
    std::swap(taken, other);
    holds = 1 - holds;
  }
  if (!decision.is_from_inputs || !taken.outputs.ok()) return taken;
  if (other.outputs.ok()) {
    absl::StatusOr<Values> both =
        Choose(composer_.Integer(holds).Cast(kBool), *taken.outputs, *other.outputs, /*time=*/0);
    if (both.ok()) return {std::move(both), taken.has_declared_ranks};
  }
  taken.outputs = Guarded(
      *taken.outputs, holds,
      absl::StrCat("at these sizes, If node \"", decision.origin,
                   "\" takes a branch that the compiled model lacks, since it gives another rank; "
                   "compile the model for these sizes, as with --shape"));
  return taken;
}

}  // namespace tenon::onnx_import
