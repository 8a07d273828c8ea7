// The loops that compute one operation.

#ifndef TENON_COMPILER_TENSOR_STAGE_H_
#define TENON_COMPILER_TENSOR_STAGE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "compiler/loop/stmt.h"
#include "compiler/tensor/tensor.h"

namespace tenon::te {

// One of a stage's axes. They are numbered from 0: the formula's own, its reduction's, and then
// those that Split and Fuse make.
struct Axis {
  int id;

  bool operator==(const Axis&) const = default;
};

// Its loops start as its axes, outermost first. A request that cannot be met, or that would change
// the result, leaves the stage as it was, and makes lowering fail with the reason.
class Stage {
 public:
  struct AxisInfo {
    std::string name;
    bool reduces = false;
    loop::LoopKind kind = loop::LoopKind::kSerial;
    std::string thread;  // If it is bound.
    std::string origin;  // Of the request that set its kind.
  };
  struct SplitAxes {
    Axis outer;
    Axis inner;
  };
  // parent = outer * extent(inner) + inner.
  struct SplitRelation {
    Axis parent;
    Axis outer;
    Axis inner;
    int64_t count;  // The extent of the inner axis or, with `counts_parts`, of the outer.
    bool counts_parts;
  };
  // fused = outer * extent(inner) + inner.
  struct FuseRelation {
    Axis outer;
    Axis inner;
    Axis fused;
  };
  using Relation = std::variant<SplitRelation, FuseRelation>;
  // A loop of some stage.
  struct Loop {
    Operation operation;
    Axis axis;

    bool operator==(const Loop&) const = default;
  };

  struct Alignment {
    Axis axis;
    int64_t factor;
    int64_t offset;
    std::string origin;
  };

  struct Lookahead {
    Tensor tensor;
    Axis axis;
    int64_t distance;
    std::string origin;
  };

  explicit Stage(const Operation& operation) : Stage(operation, operation->formula) {}
  // With another formula for the same tensors.
  Stage(Operation operation, Formula formula);

  // Where a user wrote the requests that follow, for errors.
  void set_origin(std::string origin) { origin_ = std::move(origin); }

  // Axis number `index` of the formula, or of its reduction.
  static Axis axis(int64_t index) { return {static_cast<int>(index)}; }
  Axis reduce_axis(int64_t index) const { return axis(std::ssize(formula_.axes) + index); }

  // Neither count need divide the extent.
  SplitAxes Split(Axis axis, int64_t factor) { return Divide(axis, factor, false); }
  SplitAxes SplitInto(Axis axis, int64_t parts) { return Divide(axis, parts, true); }
  // Merges loops that are directly nested, outermost first.
  Axis Fuse(const std::vector<Axis>& axes);
  // Rearranges these loops among the places that they now hold.
  void Reorder(const std::vector<Axis>& order);

  void Parallel(Axis axis) { Mark(axis, loop::LoopKind::kParallel); }
  // A reduction's axis may be vectorized too: each lane then keeps a partial result.
  void Vectorize(Axis axis) { Mark(axis, loop::LoopKind::kVectorized); }
  void Unroll(Axis axis) { Mark(axis, loop::LoopKind::kUnrolled); }
  // Makes the iterations the threads or the blocks of a GPU: see loop::IsThreadAxis.
  void Bind(Axis axis, const std::string& thread);

  // In each iteration of a loop, fetches what the one `distance` later reads of `tensor`.
  void Prefetch(const Tensor& tensor, Axis axis, int64_t distance);
  // Has a micro-kernel run the three innermost loops, of which `axis` is the first. See
  // loop::kTensorCores for the names.
  void Tensorize(Axis axis, const std::string& intrinsic);
  // On a GPU, fills the stage's buffer for later iterations of the loop that it is computed at
  // while this one's is in use.
  void DoubleBuffer(int64_t stages);
  // Pads the buffer of a stage that is computed at a loop, so that the stride of one of its
  // formula's axes is `offset` more than a multiple of `factor`.
  void StorageAlign(Axis axis, int64_t factor, int64_t offset);

  // Computes each element where it is read, and stores nothing.
  void ComputeInline();
  // Computes, in each iteration of a consumer's loop, the part that the iteration reads.
  void ComputeAt(const Stage& consumer, Axis axis);
  // Undoes those two.
  void ComputeRoot();

  // Reads `replacement` wherever it read `tensor`.
  void ReplaceReads(const Tensor& tensor, const Tensor& replacement);

  const Operation& operation() const { return operation_; }
  Tensor tensor() const { return operation_.output(); }
  const Formula& formula() const { return formula_; }
  const std::vector<AxisInfo>& axes() const { return axes_; }
  const std::vector<Relation>& relations() const { return relations_; }  // In the order made.
  const std::vector<Axis>& loops() const { return loops_; }              // Outermost first.
  bool inlined() const { return inlined_; }
  const std::optional<Loop>& attachment() const { return attachment_; }
  // Of the request that inlined or attached it, or else of its tensor.
  const std::string& placement_origin() const { return placement_origin_; }
  const std::vector<Alignment>& alignments() const { return alignments_; }
  const std::vector<Lookahead>& lookaheads() const { return lookaheads_; }
  const loop::Annotations& annotations() const { return annotations_; }  // For its buffers.
  const absl::Status& status() const { return status_; }

  // An error that names the stage.
  absl::Status Refusal(std::string_view origin, std::string_view reason) const;

 private:
  Axis AddAxis(std::string name, bool reduces);
  SplitAxes Divide(Axis axis, int64_t count, bool counts_parts);
  bool Mark(Axis axis, loop::LoopKind kind);
  bool RequireLoop(Axis axis);
  // A loop that may become others.
  bool RequirePlainLoop(Axis axis);
  bool Require(bool condition, std::string_view reason);

  Operation operation_;
  Formula formula_;
  std::vector<AxisInfo> axes_;
  std::vector<Relation> relations_;
  std::vector<Axis> loops_;
  bool inlined_ = false;
  std::optional<Loop> attachment_;
  std::vector<Alignment> alignments_;
  std::vector<Lookahead> lookaheads_;
  loop::Annotations annotations_;
  std::string origin_;
  std::string placement_origin_;
  absl::Status status_;
};

}  // namespace tenon::te

#endif  // TENON_COMPILER_TENSOR_STAGE_H_
