#include "compiler/onnx/open_extents.h"

#include <algorithm>

#include "base/status.h"
#include "compiler/onnx/coded.h"
#include "compiler/ops/extents.h"
#include "compiler/tensor/evaluate.h"

namespace tenon::onnx_import {
namespace {

using graph::Expr;
using graph::Extent;
using graph::Extents;
using graph::Ints;
using ops::Built;

// What loops are shaped for where the data decides an extent: boxes, frames of speech.
constexpr int64_t kTypicalCount = 256;

Expr IntScalar(int64_t value) {
  return graph::MakeLiteral(Tensor::FromInts({kInt64, {}}, {value}));
}

Built ElementAt(const Expr& tensor, int64_t position, const ops::Builder& build) {
  const Built vector = build.Reshape(tensor, {tensor->type.tensor.element_count()});
  const Built element = tensor->type.tensor.element_count() == 1
                            ? vector
                            : build("strided_slice", {vector},
                                    {{"begin", Ints{position}}, {"end", Ints{position + 1}}});
  return build.Cast(build.Reshape(element, {}), kInt64);
}

}  // namespace

void OpenExtents::Define(const Expr& tensor, bool is_input) {
  if (tensor == nullptr || tensor->is_constant()) return;
  if (IsCoded(tensor)) {
    Define(tensor->operands[0], is_input);  // The label is no part of the graph.
    return;
  }
  times_.try_emplace(tensor, time());
  const Extents& extents = tensor->type.formulas;
  for (int64_t axis = 0; axis < std::ssize(extents); ++axis) {
    if (extents[axis].is_symbol()) sources_.try_emplace(extents[axis], tensor, axis, !is_input);
  }
}

Built OpenExtents::Argument(const Extent& extent, const ops::Builder& build) {
  TENON_ASSIGN_OR_RETURN(const Made::Argument argument, MakeArgument(extent, build));
  return argument.node;
}

// Each part of a formula that could be an extent itself gets a node, so no formula is long.
absl::StatusOr<OpenExtents::Made::Argument> OpenExtents::MakeArgument(const Extent& extent,
                                                                      const ops::Builder& build) {
  if (const std::optional<int64_t> constant = extent.constant()) {
    TENON_RETURN_IF_ERROR(Validate({kUInt8, {0, *constant}}));
    return Made::Argument{graph::MakeLiteral(Tensor({kUInt8, {0, *constant}})), false};
  }
  if (const auto known = made_.arguments.find(extent); known != made_.arguments.end())
    return known->second;
  graph::Exprs operands;
  Ints axes;
  bool is_from_data = false;
  absl::Status status;
  const std::string formula = extent.Formula([&](const Extent& part) -> std::optional<std::string> {
    if (!part.is_symbol() && (part == extent || part.least() < 0)) return std::nullopt;
    Source source{nullptr, 1, false};
    if (const auto found = sources_.find(part); found != sources_.end()) {
      source = found->second;
    } else if (part.is_symbol()) {
      status.Update(absl::InternalError("no tensor has one of the symbols of an extent"));
    } else if (const auto argument = MakeArgument(part, build); argument.ok()) {
      source = {argument->node, 1, argument->is_from_data};
    } else {
      status.Update(argument.status());
    }
    is_from_data |= source.is_from_data;
    operands.push_back(source.tensor);
    axes.push_back(source.axis);
    return absl::StrCat("x", operands.size() - 1);
  });
  TENON_RETURN_IF_ERROR(status);
  TENON_ASSIGN_OR_RETURN(const Expr node, build("extent", {operands.begin(), operands.end()},
                                                {{"axes", axes}, {"formula", formula}}));
  return made_.arguments[extent] = {node, is_from_data};
}

Built OpenExtents::Scalar(const Extent& extent, const ops::Builder& build) {
  if (const std::optional<int64_t> constant = extent.constant()) return IntScalar(*constant);
  const auto natural = [&](const Extent& part) {
    return build("dyn.value", {Argument(part, build)});
  };
  TENON_ASSIGN_OR_RETURN(
      Expr scalar, extent.least() >= 0
                       ? natural(extent)
                       : build("subtract", {natural(Max(extent, 0)), natural(Max(0 - extent, 0))}));
  small_.Define(scalar, extent);
  return scalar;
}

absl::StatusOr<Extents> OpenExtents::ValuesOf(const Expr& tensor, Sign sign,
                                              const ops::Builder& build) {
  if (!tensor->type.is_tensor() || !tensor->dtype().is_integer())
    return InputError("it needs integers, and is given ", tensor->type);
  const bool is_small = SmallTensors::IsSmall(*tensor);
  const loop::Exprs elements = is_small ? small_.ElementsOf(tensor) : loop::Exprs();
  const auto is_known = [&](const loop::Expr& each) { return !!small_.ExtentOf(each); };
  if (!is_small || !std::ranges::all_of(elements, is_known)) {
    // Static shapes are the fast ones, so the job's own small inputs come before run time.
    const absl::StatusOr<Tensor> constant = constants_.Evaluate(tensor);
    if (constant.ok()) {
      const Ints integers = constant->ToInts();
      return Extents(integers.begin(), integers.end());
    }
    if (!is_small) return constant.status();
  }
  Extents values;
  for (const loop::Expr& element : elements) {
    if (const std::optional<Extent> known = small_.ExtentOf(element)) {
      values.push_back(*known);
      continue;
    }
    auto read = made_.reads.find({element.get(), Sign::kNatural});
    if (read == made_.reads.end()) read = made_.reads.find({element.get(), sign});
    if (read == made_.reads.end()) {
      TENON_ASSIGN_OR_RETURN(const Extent value, Read(ElementAt(tensor, std::ssize(values), build),
                                                      sign, kTypicalCount, build));
      read = made_.reads.emplace(std::pair(element.get(), sign), value).first;
    }
    values.push_back(read->second);
  }
  return values;
}

absl::StatusOr<Extent> OpenExtents::Read(const Built& scalar, Sign sign, int64_t typical,
                                         const ops::Builder& build) {
  if (sign == Sign::kAny) {
    const auto within = [&](int64_t least, int64_t most) {
      return build("minimum", {build("maximum", {scalar, IntScalar(least)}), IntScalar(most)});
    };
    TENON_ASSIGN_OR_RETURN(const Extent above,
                           Read(within(0, loop::kMaxExtent), Sign::kNatural, typical, build));
    TENON_ASSIGN_OR_RETURN(
        const Extent below,
        Read(build("negative", {within(-loop::kMaxExtent, 0)}), Sign::kNatural, 0, build));
    return above - below;
  }
  TENON_ASSIGN_OR_RETURN(const Expr value, scalar);
  Extent symbol = Extent::Symbol(typical);
  const Expr read = MakeNode(graph::BuiltinCall{graph::Builtin::kReadExtent}, {value},
                             ops::TypeOfExtent(symbol), build.origin());
  Define(read);
  made_.arguments[symbol] = {read, true};
  return symbol;
}

std::optional<Tensor> OpenExtents::ConstantOf(const Expr& tensor) {
  if (!SmallTensors::IsSmall(*tensor)) return std::nullopt;
  Tensor value(tensor->type.tensor);
  int64_t position = 0;
  for (const loop::Expr& element : small_.ElementsOf(tensor)) {
    if (element->kind != loop::ExprKind::kInt && element->kind != loop::ExprKind::kFloat)
      return std::nullopt;
    te::SetElement(value, position++, element);
  }
  return value;
}

std::optional<Extent> OpenExtents::FormulaOf(const Expr& tensor) {
  if (!SmallTensors::IsSmall(*tensor) || tensor->type.tensor.element_count() != 1)
    return std::nullopt;
  return small_.ExtentOf(small_.ElementsOf(tensor)[0]);
}

bool OpenExtents::IsOlder(const Expr& node, int64_t time) const {
  const auto found = times_.find(node);
  return found != times_.end() && found->second < time;
}

bool OpenExtents::IsOlder(const Extent& extent, int64_t time) const {
  return AllSources(extent, [&](const Source& source) { return IsOlder(source.tensor, time); });
}

bool OpenExtents::IsFromInputs(const Extent& extent) const {
  return AllSources(extent, [](const Source& source) { return !source.is_from_data; });
}

bool OpenExtents::AllSources(const Extent& extent,
                             absl::FunctionRef<bool(const Source&)> test) const {
  bool all = true;
  extent.Formula([&](const Extent& part) -> std::optional<std::string> {
    if (!part.is_symbol()) return std::nullopt;
    const auto found = sources_.find(part);
    all = all && found != sources_.end() && test(found->second);
    return "";
  });
  return all;
}

bool OpenExtents::Assume(const Extent& condition, const ops::Builder& build) {
  if (!assumes_ || !condition.is_open()) return condition == 1;
  const absl::StatusOr<Made::Argument> argument = MakeArgument(condition, build);
  if (!argument.ok() || argument->is_from_data) return false;
  if (std::ranges::count(assumptions_, condition) == 0) assumptions_.push_back(condition);
  return true;
}

Extent OpenExtents::StopAssuming() {
  assumes_ = false;
  Extent holding = 0;
  for (const Extent& condition : assumptions_) holding = holding + condition;
  return IsEqual(holding, assumptions_.size());
}

}  // namespace tenon::onnx_import
