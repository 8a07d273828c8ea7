// The tensor expressions of a kernel, and its schedule.

#include <utility>

#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"
#include "compiler/user_kernel/node_table.h"

namespace tenon::user_kernel {
namespace {

using loop::Expr;
using loop::Exprs;
using Step = v1::ScheduleStep;

// Lowering nests a statement for each.
constexpr int kMaxBodies = 32;
constexpr int kMaxReducedAxes = 32;
constexpr size_t kMaxStages = 1024;

// In the order of te::Reducer.
constexpr std::string_view kReducers[] = {"sum", "prod", "min", "max"};

absl::Status CheckDistinct(const Exprs& variables) {
  std::set<const loop::ExprNode*> seen;
  for (const Expr& variable : variables) {
    if (!seen.insert(variable.get()).second)
      return InputError("it binds ", variable->name, " twice");
  }
  return absl::OkStatus();
}

Exprs Joined(Exprs first, const Exprs& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool TakesOneAxis(Step::Kind kind) {
  return kind == Step::KIND_SPLIT || kind == Step::KIND_SPLIT_INTO || kind == Step::KIND_RFACTOR ||
         kind == Step::KIND_TENSORIZE || kind == Step::KIND_PREFETCH ||
         kind == Step::KIND_STORAGE_ALIGN ||
         (kind >= Step::KIND_UNROLL && kind <= Step::KIND_COMPUTE_AT);
}

}  // namespace

absl::Status NodeTable::CheckCounters(const Expr& expr, const Exprs& allowed) const {
  absl::Status status;
  ForEach(expr, [&](const Expr& node) {
    if (counter_variables_.contains(node.get()) && !UsesAny(node, allowed)) {
      status.Update(
          InputError("it uses the axis ", node->name, ", which it neither has nor reduces over"));
    }
    if (node->buffer && !te::Tensor::Is(node->buffer)) {
      status.Update(
          InputError("a tensor expression cannot use ", node->buffer->name, " in another shape"));
    }
  });
  return status;
}

absl::StatusOr<te::Combiner> NodeTable::DecodeCombiner(const v1::TensorReduction& message,
                                                       const Exprs& bodies) {
  if (!message.has_combiner()) {
    const auto* reducer = std::ranges::find(kReducers, message.name());
    if (reducer == std::end(kReducers) || bodies.size() != 1) {
      return InputError("a reduction needs a combiner, or else one body and sum, prod, min or max");
    }
    const auto kind = static_cast<te::Reducer>(reducer - kReducers);
    if (bodies[0]->dtype.is_bool() && kind <= te::Reducer::kProduct) {
      return InputError(*reducer, " takes numbers, not bool; cast its terms");
    }
    return te::Combiner::Of(kind, bodies[0]->dtype);
  }
  const v1::TensorReduction::Combiner& given = message.combiner();
  for (const Indices* list :
       {&given.left(), &given.right(), &given.results(), &given.identities()}) {
    if (list->size() != std::ssize(bodies)) {
      return InputError("it reduces ", bodies.size(), " values, and its reducer has ",
                        list->size());
    }
  }
  te::Combiner combiner;
  for (int i = 0; i < std::ssize(bodies); ++i) {
    const DType dtype = bodies[i]->dtype;
    TENON_ASSIGN_OR_RETURN(combiner.left.emplace_back(), VariableAt(given.left(i)));
    TENON_ASSIGN_OR_RETURN(combiner.right.emplace_back(), VariableAt(given.right(i)));
    if (combiner.left[i]->dtype != dtype || combiner.right[i]->dtype != dtype) {
      return InputError("the variables of its reducer must be ", dtype, ", as what it reduces is");
    }
    TENON_ASSIGN_OR_RETURN(combiner.results.emplace_back(),
                           ValueAt(given.results(i), dtype, "its reducer's result"));
    TENON_ASSIGN_OR_RETURN(combiner.identities.emplace_back(),
                           ValueAt(given.identities(i), dtype, "its reducer's identity"));
  }
  TENON_RETURN_IF_ERROR(CheckDistinct(Joined(combiner.left, combiner.right)));
  for (const Expr& part : Joined(combiner.results, combiner.identities)) {
    if (Loads(part) || !CheckCounters(part, {}).ok()) {
      return InputError("its reducer may use neither tensors nor axes");
    }
  }
  return combiner;
}

absl::Status NodeTable::DecodeReduction(const v1::TensorReduction& message, te::Formula& formula) {
  if (message.axes_size() > kMaxReducedAxes) {
    return InputError("it may reduce over at most ", kMaxReducedAxes, " axes");
  }
  te::Reduction& reduction = formula.reduction.emplace();
  TENON_ASSIGN_OR_RETURN(reduction.combiner, DecodeCombiner(message, formula.bodies));
  TENON_ASSIGN_OR_RETURN(reduction.condition,
                         ConditionAt(message.has_condition(), message.condition()));
  Exprs positions;
  for (const v1::TensorReduction::Axis& axis : message.axes()) {
    TENON_ASSIGN_OR_RETURN(reduction.axes.emplace_back(), CounterAt(axis.counter()));
    TENON_ASSIGN_OR_RETURN(const loop::Range range, RangeAt(axis.range()));
    TENON_RETURN_IF_ERROR(CheckCounters(range.start + range.extent, formula.axes));
    positions.push_back(range.start + reduction.axes.back());
    // Two negative extents must not fuse into a positive one.
    const Expr extent = loop::Simplifier().Simplify(range.extent);
    reduction.extents.push_back(extent->kind == loop::ExprKind::kVariable ? extent
                                                                          : Max(extent, 0));
  }
  for (Expr& body : formula.bodies) body = Substitute(body, reduction.axes, positions);
  reduction.condition = Substitute(reduction.condition, reduction.axes, positions);
  return absl::OkStatus();
}

absl::StatusOr<te::Operation> NodeTable::DecodeFormula(const v1::TensorFormula& message,
                                                       const std::string& origin) {
  TENON_RETURN_IF_ERROR(CheckName(message.name()));
  TENON_ASSIGN_OR_RETURN(const Exprs shape, ShapeAt(message.shape()));
  if (message.axes_size() != std::ssize(shape)) {
    return InputError("its shape has ", shape.size(), " extents, and it has ", message.axes_size(),
                      " axes");
  }
  if (message.bodies().empty() || message.bodies_size() > kMaxBodies) {
    return InputError("a formula gives from 1 to ", kMaxBodies, " tensors");
  }
  te::Formula formula;
  for (const uint32_t index : message.axes()) {
    TENON_ASSIGN_OR_RETURN(formula.axes.emplace_back(), CounterAt(index));
  }
  for (const uint32_t index : message.bodies()) {
    TENON_ASSIGN_OR_RETURN(const loop::Operand body, OperandAt(index));
    TENON_RETURN_IF_ERROR(CheckTensorType(formula.bodies.emplace_back(body.Alone())->dtype, shape));
  }
  Exprs bound = formula.axes;
  if (message.has_reduction()) {
    const int64_t body_depth = std::exchange(depth_, 0);
    TENON_RETURN_IF_ERROR(DecodeReduction(message.reduction(), formula));
    depth_ += body_depth;  // The bodies go within the combiner.
    bound = Joined(bound, formula.reduction->axes);
  }
  TENON_RETURN_IF_ERROR(CheckDistinct(bound));
  for (const Expr* expr : formula.exprs()) TENON_RETURN_IF_ERROR(CheckCounters(*expr, bound));
  return te::Compute({message.name(), origin}, shape, std::move(formula));
}

absl::StatusOr<te::Operation> NodeTable::DecodeScan(const v1::TensorScan& message,
                                                    const std::string& origin) {
  TENON_RETURN_IF_ERROR(CheckName(message.name()));
  if (message.states_size() > kMaxBodies)
    return InputError("a scan has at most ", kMaxBodies, " states");
  te::Recurrence recurrence;
  TENON_ASSIGN_OR_RETURN(recurrence.inits, TensorsAt(message.inits()));
  TENON_ASSIGN_OR_RETURN(recurrence.updates, TensorsAt(message.updates()));
  TENON_ASSIGN_OR_RETURN(recurrence.states, TensorsAt(message.states()));
  return te::Scan({message.name(), origin}, std::move(recurrence));
}

absl::Status NodeTable::DecodeSchedule(const v1::Schedule& message) {
  if (schedule_) return InputError("a kernel has at most one schedule");
  TENON_ASSIGN_OR_RETURN(schedule_outputs_, TensorsAt(message.outputs()));
  schedule_index_ = static_cast<uint32_t>(entries_.size());
  size_t count = 0;
  for (const te::Stage& stage : schedule_.emplace(schedule_outputs_).stages()) {
    count += stage.operation()->outputs.size();
  }
  if (count <= kMaxStages) return absl::OkStatus();
  return InputError("a schedule may compute at most ", kMaxStages, " tensors");
}

absl::StatusOr<te::Stage*> NodeTable::StageOf(const te::Tensor& tensor) {
  if (te::Stage* stage = schedule_->Find(tensor.operation())) return stage;
  return InputError(tensor->name, tensor.is_placeholder() ? " is a placeholder, and so has no loops"
                                                          : " is not in the schedule");
}

absl::StatusOr<NodeTable::Entry> NodeTable::DecodeStep(const Step& message,
                                                       const std::string& origin) {
  if (!schedule_) return InputError("a step must come after the schedule");
  if (schedule_->stages().size() > kMaxStages)
    return InputError("the schedule has too many stages");
  TENON_RETURN_IF_ERROR(CheckName(message.text()));
  TENON_ASSIGN_OR_RETURN(const te::Tensor tensor, TensorAt(message.tensor()));
  TENON_ASSIGN_OR_RETURN(const te::Tensors others, TensorsAt(message.others()));
  if (message.kind() == Step::KIND_CACHE_READ) {
    te::Operations readers;
    for (const te::Tensor& reader : others) readers.push_back(reader.operation());
    return schedule_->CacheRead(tensor, message.text(), readers, origin);
  }

  TENON_ASSIGN_OR_RETURN(te::Stage* const stage, StageOf(tensor));
  std::vector<te::Axis> axes;
  for (const uint32_t id : message.axes())
    axes.push_back(te::Stage::axis(std::min<uint32_t>(id, INT32_MAX)));
  if (TakesOneAxis(message.kind()) && axes.size() != 1)
    return InputError("this step takes one axis");
  stage->set_origin(origin);
  switch (message.kind()) {
    case Step::KIND_SPLIT:
      stage->Split(axes[0], message.count());
      break;
    case Step::KIND_SPLIT_INTO:
      stage->SplitInto(axes[0], message.count());
      break;
    case Step::KIND_FUSE:
      stage->Fuse(axes);
      break;
    case Step::KIND_REORDER:
      stage->Reorder(axes);
      break;
    case Step::KIND_UNROLL:
      stage->Unroll(axes[0]);
      break;
    case Step::KIND_VECTORIZE:
      stage->Vectorize(axes[0]);
      break;
    case Step::KIND_PARALLEL:
      stage->Parallel(axes[0]);
      break;
    case Step::KIND_BIND:
      stage->Bind(axes[0], message.text());
      break;
    case Step::KIND_TENSORIZE:
      stage->Tensorize(axes[0], message.text());
      break;
    case Step::KIND_PREFETCH:
      if (others.size() != 1) return InputError("prefetch takes one tensor");
      stage->Prefetch(others[0], axes[0], message.count());
      break;
    case Step::KIND_DOUBLE_BUFFER:
      stage->DoubleBuffer(message.count());
      break;
    case Step::KIND_STORAGE_ALIGN:
      stage->StorageAlign(axes[0], message.count(), message.offset());
      break;
    case Step::KIND_COMPUTE_AT: {
      if (others.size() != 1) return InputError("compute_at takes one other stage");
      TENON_ASSIGN_OR_RETURN(const te::Stage* consumer, StageOf(others[0]));
      stage->ComputeAt(*consumer, axes[0]);
      break;
    }
    case Step::KIND_COMPUTE_INLINE:
      stage->ComputeInline();
      break;
    case Step::KIND_COMPUTE_ROOT:
      stage->ComputeRoot();
      break;
    case Step::KIND_CACHE_WRITE:
      return schedule_->CacheWrite(*stage, message.text(), origin);
    case Step::KIND_RFACTOR:
      return schedule_->Factor(*stage, axes[0], message.count(), origin);
    default:
      return InputError("there is no step of kind ", static_cast<int>(message.kind()));
  }
  TENON_RETURN_IF_ERROR(stage->status());
  return std::monostate();
}

}  // namespace tenon::user_kernel
