// Lowers a schedule to the loop IR.
//
// Consumers are lowered before their producers. Once the inside of a loop exists, bounds inference
// reads off which part of each attached tensor it loads; that part gets a buffer and a loop nest of
// its own, placed at the top of the loop. Tensors that are attached nowhere are computed whole.
//
// A "shared" stage that has threadIdx loops of its own is filled by a block's threads together.
// Even within a thread's loop, its part is what all those threads read. See
// backends/gpu/loops/cooperate.cc.
//
// A scan's inits, updates and states are all its outputs' own memory:
//
//   out[0..k] = init
//   for t in k..steps:   the part of the body that step t reads;   out[t] = update(out[..t])

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/status.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/walk.h"
#include "compiler/tensor/attach.h"
#include "compiler/tensor/formula_loops.h"

namespace tenon::te {
namespace {

using loop::Buffer;
using loop::Stmt;
using Built = absl::StatusOr<Stmt>;
using Regions = std::vector<Region>;  // One for each of an operation's tensors.
using Targets = std::vector<Target>;

// Each fork doubles the code within it.
constexpr int kMaxForks = 256;
// A producer is lowered again for each copy of the loop that it is attached to.
constexpr int kMaxNests = 4096;

Regions WholeOf(const Operation& operation) {
  Regions regions;
  for (const Tensor& output : operation.outputs()) regions.push_back(Region::Whole(output));
  return regions;
}

// `region` with other steps.
Region AtTimes(Region region, const Expr& start, const Expr& count) {
  region.start[0] = start;
  region.extents[0] = count;
  return region;
}

Stmt Redirect(const Stmt& statement, const Tensor& tensor, const Target& target) {
  return loop::Redirect(statement, tensor.buffer(), target.buffer, target.start);
}

// Whether `inner` is known, and lies within `outer`.
bool Contains(const loop::Range& outer, const std::optional<loop::Range>& inner) {
  const std::optional<int64_t> offset =
      inner ? Difference(inner->start, outer.start) : std::nullopt;
  return offset >= 0 && *offset + IntValue(inner->extent) <= IntValue(outer.extent);
}

bool IsShared(const Stage& stage) { return stage.tensor()->scope == "shared"; }

bool IsFilledTogether(const Stage& stage) {
  return IsShared(stage) && std::ranges::any_of(stage.axes(), [](const Stage::AxisInfo& axis) {
           return axis.thread.starts_with("threadIdx");
         });
}

// The shape of a buffer for these extents of the stage's tensors.
absl::StatusOr<Exprs> Padded(const Stage& stage, Exprs shape) {
  std::vector<Stage::Alignment> alignments = stage.alignments();
  std::ranges::stable_sort(alignments, std::greater(),
                           [](const auto& each) { return each.axis.id; });
  for (const auto& [axis, factor, offset, origin] : alignments) {
    const auto next = shape.begin() + axis.id + 1;
    for (int64_t padding = 0; AsInt(FloorMod(loop::Product({next, shape.end()}), factor)) != offset;
         ++padding) {
      if (padding == factor)
        return stage.Refusal(origin, "no padding of the next axis gives that stride");
      *next = *next + 1;
    }
  }
  return shape;
}

class Lowering {
 public:
  Lowering(const Schedule& schedule, const Tensors& parameters, AttachPaths paths)
      : schedule_(schedule),
        parameters_(parameters),
        graph_(schedule.Reads()),
        paths_(std::move(paths)) {}

  Built Run() {
    Stmt body = loop::Seq({});
    for (const Stage& stage : std::views::reverse(schedule_.stages())) {
      if (stage.inlined() || !paths_.at(stage.operation()).empty()) continue;
      if (IsComputedByItsScan(stage)) continue;
      if (stage.annotations().contains(loop::kTensorCores)) {
        return stage.Refusal(stage.placement_origin(),
                             "a micro-kernel accumulates in registers; tensorize a \"local\" "
                             "cache_write, computed at a block's loop");
      }
      const Tensors outputs = stage.operation().outputs();
      Targets targets;
      // The outer loops of an empty tensor can be very long.
      Expr has_elements = loop::Bool(false);
      for (const Tensor& output : outputs) {
        targets.push_back({output.buffer(), Exprs(output.rank(), 0)});
        has_elements = Or(has_elements, Lt(0, Product(output->shape)));
      }
      TENON_ASSIGN_OR_RETURN(const Stmt nest, Realize(stage, WholeOf(stage.operation()), targets));
      body = loop::Seq({If(has_elements, nest), body});
      for (const Tensor& output : outputs) {
        if (std::ranges::count(parameters_, output) == 0) body = Allocate(output.buffer(), body);
      }
    }
    return body;
  }

 private:
  // Whether the stage is an init that nothing needs but its one place in a scan.
  bool IsComputedByItsScan(const Stage& stage) const {
    const Tensor tensor = stage.tensor();
    int64_t uses = std::ranges::count(parameters_, tensor);
    int64_t uses_as_init = 0;
    for (const auto& [reader, reads] : graph_) {
      const int64_t places = reader->scan ? std::ranges::count(reader->scan->inits, tensor) : 0;
      uses += std::max(places, std::ranges::count(reads, tensor));
      uses_as_init += places;
    }
    return uses == 1 && uses_as_init == 1 && stage.formula().bodies.size() == 1 &&
           !stage.inlined() && paths_.at(stage.operation()).empty();
  }

  Built Realize(const Stage& stage, const Regions& regions, const Targets& targets) {
    if (++nest_count_ > kMaxNests) {
      return stage.Refusal(stage.placement_origin(), "the schedule gives too much code");
    }
    if (stage.operation()->scan) return RealizeScan(stage, regions, targets);
    Formula formula = stage.formula();
    for (Expr* expr : formula.exprs()) {
      *expr = Inline(*expr, [this](const Tensor& read) {
        const Stage* producer = schedule_.Find(read.operation());
        return producer != nullptr && producer->inlined() ? &producer->formula() : nullptr;
      });
      if (!*expr) {
        return stage.Refusal(stage.tensor()->origin,
                             "what is inlined into it is read at too many "
                             "places; compute some of that at a loop");
      }
    }
    const auto attach = [&](Axis axis, const Stmt& inside) {
      return AttachAll({stage.operation(), axis}, inside);
    };
    return FormulaLoops({stage, std::move(formula), regions[0], targets, attach, forks_left_,
                         threads_, SharedDepth(stage)});
  }

  // See Realization::shared_depth.
  size_t SharedDepth(const Stage& stage) const {
    const std::vector<Axis>& loops = stage.loops();
    size_t depth = 0;
    for (const Stage& other : schedule_.stages()) {
      if (other.inlined() || !IsShared(other)) continue;
      const AttachPath& path = paths_.at(other.operation());
      const auto place = std::ranges::find(path, stage.operation(), &Stage::Loop::operation);
      if (place == path.end()) continue;
      depth = std::max<size_t>(depth, std::ranges::find(loops, place->axis) - loops.begin() + 1);
    }
    return depth;
  }

  // `statement`, once for each iteration of the thread loops around it.
  Stmt ForAllThreads(Stmt statement) const {
    for (const auto& [variable, extent] : std::views::reverse(threads_))
      statement = For(variable, extent, loop::LoopKind::kSerial, statement);
    return statement;
  }

  bool IsAttachedTo(const Stage::Loop& loop, const Stage& stage) const {
    if (stage.inlined()) return false;
    const AttachPath& path = paths_.at(stage.operation());
    return !path.empty() && path.front() == loop;
  }

  Built AttachAll(const Stage::Loop& loop, Stmt inside) {
    for (const Stage& producer : std::views::reverse(schedule_.stages())) {
      if (!IsAttachedTo(loop, producer)) continue;
      TENON_ASSIGN_OR_RETURN(inside, Attach(producer, inside));
    }
    return inside;
  }

  // `consumer` after the part of `producer` that it reads.
  Built Attach(const Stage& producer, Stmt consumer) {
    const Tensors outputs = producer.operation().outputs();
    const Footprint footprint(IsFilledTogether(producer) ? ForAllThreads(consumer) : consumer,
                              outputs);
    if (footprint.empty()) return consumer;
    Regions regions = WholeOf(producer.operation());
    if (producer.operation()->scan) {
      TENON_ASSIGN_OR_RETURN(regions, ScanRegions(producer, footprint));
    } else {
      for (int64_t axis = 0; axis < outputs[0].rank(); ++axis) footprint.Narrow(regions[0], axis);
      std::ranges::fill(regions, Region(regions[0]));
    }

    Targets targets;
    for (const Tensor& output : outputs) {
      const Region& region = regions[output->position];
      TENON_ASSIGN_OR_RETURN(const Exprs shape, Padded(producer, region.extents));
      targets.push_back(
          {MakeBuffer(output->name, output->dtype, shape, output->scope, output->origin),
           region.start});
      consumer = Redirect(consumer, output, targets.back());
    }
    TENON_ASSIGN_OR_RETURN(const Stmt nest, Realize(producer, regions, targets));
    Stmt whole = loop::Seq({nest, consumer});
    for (const Target& target : targets)
      whole = Allocate(target.buffer, whole, loop::Bool(true), producer.annotations());
    return whole;
  }

  // A scan has all of its steps. It is cut down to what is read only along the axes that are fixed
  // points of every state.
  absl::StatusOr<Regions> ScanRegions(const Stage& stage, const Footprint& footprint) {
    const Operation& scan = stage.operation();
    Regions whole = WholeOf(scan);
    const std::vector<std::vector<bool>> fixed = FixedPoints(scan);
    Regions regions = whole;
    for (size_t axis = 1; axis < whole[0].extents.size(); ++axis) {
      const auto is_free = [&](const Tensor& output) {
        return axis < output->shape.size() && fixed[output->position][axis] &&
               Equal(output->shape[axis], whole[0].extents[axis]);
      };
      if (!std::ranges::all_of(scan.outputs(), is_free)) continue;
      for (Region& region : regions) footprint.Narrow(region, axis);
    }

    // The regions of the body's own stages can be wider than what they need, and so read more.
    Targets targets;
    for (const Tensor& output : scan.outputs())
      targets.push_back({output.buffer(), whole[output->position].start});
    TENON_ASSIGN_OR_RETURN(const Stmt step, ScanStep(stage, loop::Variable("t"), regions, targets));
    Tensors recurring = scan->scan->states;
    recurring.insert(recurring.end(), scan->scan->updates.begin(), scan->scan->updates.end());
    const Footprint reads(step, recurring);
    for (size_t axis = 1; axis < whole[0].extents.size() && !reads.empty(); ++axis) {
      const loop::Range slice{regions[0].start[axis], regions[0].extents[axis]};
      if (!slice.extent.Is(whole[0].extents[axis]) && !Contains(slice, reads.Along(axis)))
        return whole;
    }
    return regions;
  }

  // One step of a scan, in which the states and the updates are still read as themselves.
  Built ScanStep(const Stage& stage, const Expr& time, const Regions& regions,
                 const Targets& targets) {
    const Tensors& updates = stage.operation()->scan->updates;
    Stmt step = loop::Seq({});
    for (const Stage& member : std::views::reverse(schedule_.stages())) {
      if (!IsAttachedTo({stage.operation(), Stage::axis(0)}, member)) continue;
      if (std::ranges::count(updates, member.tensor()) == 0) {
        TENON_ASSIGN_OR_RETURN(step, Attach(member, step));
        continue;
      }
      Regions slices;
      Targets places;
      for (const Tensor& update : member.operation().outputs()) {
        const size_t state = std::ranges::find(updates, update) - updates.begin();
        slices.push_back(AtTimes(regions[state], time, 1));
        places.push_back(targets[state]);
      }
      TENON_ASSIGN_OR_RETURN(const Stmt nest, Realize(member, slices, places));
      step = loop::Seq({nest, step});
    }
    return step;
  }

  static absl::Status CheckTimes(const Stage& stage, const Stmt& step, const Expr& time) {
    const auto& [inits, updates, states] = *stage.operation()->scan;
    for (size_t i = 0; i < states.size(); ++i) {
      const Footprint earlier(step, {states[i]});
      const std::optional<loop::Range> range = earlier.Along(0);
      const auto ends_by = [&](const Expr& limit) {
        return range && Difference(range->start + range->extent, limit).value_or(1) <= 0;
      };
      if (!earlier.empty() && !ends_by(time) && !ends_by(inits[i]->shape[0])) {
        return stage.Refusal(stage.tensor()->origin,
                             absl::StrCat("step t may read the state ", states[i]->name,
                                          " only at t - 1, t - 2 and so on, which are computed"));
      }
      const Footprint current(step, {updates[i]});
      if (!current.empty() && !Contains({time, 1}, current.Along(0))) {
        return stage.Refusal(stage.tensor()->origin,
                             absl::StrCat("step t may read the update ", updates[i]->name,
                                          " only at t; read earlier steps from its state"));
      }
    }
    return absl::OkStatus();
  }

  Built RealizeInit(const Tensor& init, const Region& region, const Target& target) {
    const Stage* own = schedule_.Find(init.operation());
    if (own != nullptr && IsComputedByItsScan(*own)) return Realize(*own, {region}, {target});
    const Stage copy(Compute({target.buffer->name, init->origin}, init->shape, init).operation());
    return Realize(copy, {region}, {target});
  }

  Built RealizeScan(const Stage& stage, const Regions& regions, const Targets& targets) {
    const auto& [inits, updates, states] = *stage.operation()->scan;
    const Expr& first = inits[0]->shape[0];
    const Expr counter = loop::Variable(stage.axes()[0].name);
    const Expr time = counter + first;
    TENON_ASSIGN_OR_RETURN(Stmt step, ScanStep(stage, time, regions, targets));
    TENON_RETURN_IF_ERROR(CheckTimes(stage, step, time));

    loop::Stmts parts;
    for (size_t i = 0; i < states.size(); ++i) {
      step = Redirect(Redirect(step, states[i], targets[i]), updates[i], targets[i]);
      TENON_ASSIGN_OR_RETURN(
          parts.emplace_back(),
          RealizeInit(inits[i], AtTimes(regions[i], 0, inits[i]->shape[0]), targets[i]));
    }
    TENON_ASSIGN_OR_RETURN(parts.emplace_back(), LoopOver(stage, Stage::axis(0), counter,
                                                          states[0]->shape[0] - first, step));
    return Seq(parts);
  }

  const Schedule& schedule_;
  const Tensors& parameters_;
  const ReadGraph graph_;
  const AttachPaths paths_;
  std::vector<ThreadLoop> threads_;
  int forks_left_ = kMaxForks;
  int nest_count_ = 0;
};

// An error at the first tensor that the function touches and does not have.
absl::Status CheckParameters(const Schedule& schedule, const Tensors& parameters,
                             const Stmt& body) {
  for (const Tensor& parameter : parameters) {
    if (parameter.is_placeholder() || schedule.Find(parameter.operation()) != nullptr) continue;
    return loop::Blame(parameter->origin,
                       InputError(parameter->name, " is an argument, and is not in the schedule"));
  }
  absl::Status status;
  ForEachExpr(body, [&](const Expr& expr) {
    const Buffer& read = expr->buffer;
    if (Tensor::Is(read) && Tensor::Of(read).is_placeholder() &&
        std::ranges::count(parameters, read, &Tensor::buffer) == 0) {
      status.Update(loop::Blame(read->origin, InputError("the placeholder ", read->name,
                                                         " is read, and is not an argument")));
    }
  });
  return status;
}

}  // namespace

absl::StatusOr<loop::Function> Lower(const Schedule& schedule, const Tensors& parameters,
                                     std::string name, const Exprs& sizes,
                                     const std::vector<Definition>& extents) {
  loop::Function function{.name = std::move(name), .sizes = sizes};
  for (const Tensor& parameter : parameters) function.parameters.push_back(parameter.buffer());
  TENON_ASSIGN_OR_RETURN(AttachPaths paths, CreateAttachPaths(schedule, parameters));
  TENON_ASSIGN_OR_RETURN(const Stmt body, Lowering(schedule, parameters, std::move(paths)).Run());
  TENON_RETURN_IF_ERROR(CheckParameters(schedule, parameters, body));
  function.body = Define(extents, body);
  return function;
}

}  // namespace tenon::te
