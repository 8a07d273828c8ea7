// Operators that give the same elements, in the same order, another shape.

#include "compiler/ops/reshaping.h"

#include <algorithm>
#include <optional>

#include "base/status.h"
#include "compiler/graph/op_call.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::Attributes;
using graph::ComputeQuery;
using graph::Fusion;
using graph::Op;
using graph::SymbolicType;
using graph::TypeQuery;
using loop::Expr;
using loop::Exprs;

// The entries of "newshape" that are no extents. Each entry stands for the data's next axis, or
// for those that it says.
enum Code : int8_t {
  kCopy = 0,
  kInfer = -1,
  kCopyRest = -2,
  kMergeTwo = -3,
  kSplitInTwo = -4,  // Into the next two entries, of which one may be kInfer.
};

// What "newshape" says, but for the extent that is left to infer, which is 1 so far.
struct ReshapePlan {
  Exprs shape;
  std::optional<size_t> inferred;
  // The extents that the two sides do not share. They alone decide the inferred one, which is so
  // known even if a shared one is open, or 0.
  Exprs consumed;
  Exprs produced;
};

absl::StatusOr<ReshapePlan> PlanReshape(const Exprs& data, const Attributes& attributes) {
  const Ints& codes = attributes.List("newshape");
  ReshapePlan plan;
  size_t axis = 0;
  for (size_t i = 0; i < codes.size(); ++i) {
    const int64_t code = codes[i];
    const bool copies = code == kCopy && !attributes.Flag("allowzero");
    const size_t needed = code == kMergeTwo ? 2 : (copies || code == kSplitInTwo ? 1 : 0);
    if (needed > 0 && axis + needed > data.size()) {
      return InputError("the ", code, " at axis ", i, " has no extent to copy");
    }
    if (copies) {
      plan.shape.push_back(data[axis++]);
    } else if (code == kCopyRest) {
      while (axis < data.size()) plan.shape.push_back(data[axis++]);
    } else if (code == kMergeTwo) {
      plan.shape.push_back(data[axis] * data[axis + 1]);
      axis += 2;
    } else if (code == kSplitInTwo && i + 2 < codes.size()) {
      const Expr& whole = data[axis++];
      const int64_t a = codes[++i];
      const int64_t b = codes[++i];
      const Exprs halves = {a == kInfer && b > 0 ? FloorDiv(whole, b) : a,
                            b == kInfer && a > 0 ? FloorDiv(whole, a) : b};
      plan.shape.insert(plan.shape.end(), halves.begin(), halves.end());
      plan.produced.insert(plan.produced.end(), halves.begin(), halves.end());
      plan.consumed.push_back(whole);
    } else {
      const bool infers = code == kInfer && !plan.inferred;
      if (infers) plan.inferred = plan.shape.size();
      plan.produced.push_back(plan.shape.emplace_back(infers ? 1 : code));
      if (axis < data.size()) plan.consumed.push_back(data[axis++]);
    }
  }
  while (axis < data.size()) plan.consumed.push_back(data[axis++]);
  return plan;
}

absl::StatusOr<SymbolicType> InferReshape(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[0];
  TENON_ASSIGN_OR_RETURN(const ReshapePlan plan, PlanReshape(data.shape, query.attributes));
  SymbolicType result{data.dtype, plan.shape};
  TensorType wanted = result.ToTensorType();
  if (plan.inferred) wanted.shape[*plan.inferred] = kOpenExtent;
  if (!result.Validate().ok()) return InputError("it cannot become ", wanted);
  if (plan.inferred) {
    const Expr rest = Product(plan.produced);
    result.shape[*plan.inferred] = Select(Eq(rest, 0), 1, FloorDiv(Product(plan.consumed), rest));
  }
  const Expr count = Product(data.shape);
  TENON_RETURN_IF_ERROR(query.Require(Same(Product(result.shape), count), "its ", count,
                                      " elements cannot become ", wanted));
  return result;
}

// Axes of two shapes that hold the same elements: the last `own` of one, and `other` of the other.
struct Run {
  int64_t own = 0;
  int64_t other = 0;
};

// The shortest at the end of both shapes whose sizes are sure to be equal.
std::optional<Run> LastRun(const Exprs& own, const Exprs& other) {
  if (!own.empty() && loop::AsInt(own.back()) == 1) return Run{1, 0};
  if (!other.empty() && loop::AsInt(other.back()) == 1) return Run{0, 1};
  if (own.empty() || other.empty()) return std::nullopt;
  if (loop::Equal(own.back(), other.back())) return Run{1, 1};
  Run run;
  int64_t own_size = 1;
  int64_t other_size = 1;
  do {
    const bool takes_own = own_size <= other_size;
    const Exprs& shape = takes_own ? own : other;
    const int64_t taken = ++(takes_own ? run.own : run.other);
    if (taken > std::ssize(shape) || loop::AsInt(shape.end()[-taken]) < 1) return std::nullopt;
    (takes_own ? own_size : other_size) *= shape.end()[-taken]->integer;
  } while (own_size != other_size);
  return run;
}

// Where `index` of the shape `from` is in the shape `to`. The simplifier cannot split a division by
// an open extent, so each run of axes is flattened alone.
Exprs IndexInOpenShape(Exprs index, Exprs from, Exprs to) {
  const auto reverse_all = [&] {
    for (Exprs* list : {&index, &from, &to}) std::ranges::reverse(*list);
  };
  const auto take_last = [](Exprs& list, int64_t count) {
    Exprs last(list.end() - count, list.end());
    list.resize(list.size() - count);
    return last;
  };
  Exprs back;
  while (const std::optional<Run> run = LastRun(from, to)) {
    const Exprs own = take_last(index, run->own);
    const Exprs part =
        Unflatten(FlatIndex(own, take_last(from, run->own)), take_last(to, run->other));
    back.insert(back.begin(), part.begin(), part.end());
  }
  Exprs front;
  reverse_all();
  while (const std::optional<Run> run = LastRun(from, to)) {
    Exprs parts[] = {take_last(index, run->own), take_last(from, run->own),
                     take_last(to, run->other)};
    for (Exprs& part : parts) std::ranges::reverse(part);
    std::ranges::copy(Unflatten(FlatIndex(parts[0], parts[1]), parts[2]),
                      std::back_inserter(front));
  }
  reverse_all();
  std::ranges::copy(Unflatten(FlatIndex(index, from), to), std::back_inserter(front));
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// With no axis named, those of extent 1.
absl::StatusOr<Ints> SqueezedAxes(const Exprs& shape, const Attributes& attributes) {
  const Ints& named = attributes.List("axis");
  if (!named.empty()) return NormalAxes(named, std::ssize(shape));
  if (!IsStatic(shape)) return InputError("an extent is open, so it must name its axes");
  Ints axes = AllAxes(std::ssize(shape));
  std::erase_if(axes, [&](int64_t axis) { return loop::AsInt(shape[axis]) != 1; });
  return axes;
}

absl::StatusOr<SymbolicType> InferSqueeze(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[0];
  TENON_ASSIGN_OR_RETURN(const Ints axes, SqueezedAxes(data.shape, query.attributes));
  SymbolicType result{data.dtype, {}};
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    const Expr& extent = data.shape[axis];
    if (std::ranges::count(axes, axis) == 0) {
      result.shape.push_back(extent);
    } else {
      TENON_RETURN_IF_ERROR(query.Require(Eq(extent, 1), "axis ", axis, " must have extent 1"));
    }
  }
  return result;
}

te::Tensor ComputeSqueeze(const ComputeQuery& query) {
  Ints axes = *SqueezedAxes(query.arguments[0]->shape, query.attributes);
  std::ranges::sort(axes);
  return te::Compute(query.name, query.shape, [&](Exprs index) {
    for (const int64_t axis : axes) index.insert(index.begin() + axis, 0);
    return query.arguments[0](index);
  });
}

absl::StatusOr<SymbolicType> InferExpandDims(const TypeQuery& query) {
  // Enough for any rank, and no more than is cheap to refuse.
  constexpr int64_t kMaxNewAxes = 64;
  SymbolicType result = query.arguments[0];
  TENON_ASSIGN_OR_RETURN(const int64_t axis,
                         NormalAxis(query.attributes.Int("axis"), result.rank() + 1));
  const int64_t count = query.attributes.Int("num_newaxis");
  if (count < 0 || count > kMaxNewAxes) return InputError("it cannot add ", count, " axes");
  result.shape.insert(result.shape.begin() + axis, count, 1);
  return result;
}

te::Tensor ComputeExpandDims(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const int64_t axis = *NormalAxis(query.attributes.Int("axis"), data.rank() + 1);
  return te::Compute(query.name, query.shape, [&](Exprs index) {
    index.erase(index.begin() + axis, index.begin() + axis + query.attributes.Int("num_newaxis"));
    return data(index);
  });
}

// As one reshape, which merges with its neighbours.
Built SimplifyReshape(const graph::Expr& call) {
  if (HasOpenExtent(call->type)) return call;
  return Builder(call->origin).Reshape(call->operands[0], call->shape());
}

// An open extent that is squeezed out must still be checked to be 1.
Built SimplifyUnitAxes(const graph::Expr& call) {
  return TouchesOpenExtent(*call) ? call : SimplifyReshape(call);
}

}  // namespace

te::Tensor ComputeReshape(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    if (IsStatic(data->shape) && IsStatic(query.shape))
      return data(Unflatten(FlatIndex(index, query.shape), data->shape));
    return data(IndexInOpenShape(index, query.shape, data->shape));
  });
}

std::vector<Op> ReshapingOps() {
  return {
      {
          .name = "reshape",
          .arity = 1,
          .fusion = Fusion::kInjective,
          .role = graph::Role::kView,
          .attributes = {{"newshape", Ints(), true}, {"allowzero", false}},
          .infer = InferReshape,
          .compute = ComputeReshape,
          .simplify = SimplifyReshape,
      },
      {
          .name = "squeeze",
          .arity = 1,
          .fusion = Fusion::kInjective,
          .role = graph::Role::kView,
          .attributes = {{"axis", Ints()}},
          .infer = InferSqueeze,
          .compute = ComputeSqueeze,
          .simplify = SimplifyUnitAxes,
      },
      {
          .name = "expand_dims",
          .arity = 1,
          .fusion = Fusion::kInjective,
          .role = graph::Role::kView,
          .attributes = {{"axis", 0, true}, {"num_newaxis", 1}},
          .infer = InferExpandDims,
          .compute = ComputeExpandDims,
          .simplify = SimplifyUnitAxes,
      },
  };
}

}  // namespace tenon::ops
