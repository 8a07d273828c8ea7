// A primitive function of the graph IR as tensor expressions, whose loops a back end then chooses.

#ifndef TENON_COMPILER_BACKENDS_KERNEL_H_
#define TENON_COMPILER_BACKENDS_KERNEL_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/expr.h"
#include "compiler/graph/op.h"
#include "compiler/loop/stmt.h"
#include "compiler/loop/work.h"
#include "compiler/tensor/schedule.h"

namespace tenon::backends {

// Within a kernel that does arithmetic, float16 and bfloat16 are float32. Only a cast and the
// result round to them.
class Kernel {
 public:
  // One operator call of the primitive.
  struct Step {
    graph::Expr call;
    te::Tensors arguments;
    te::Tensor result;
  };

  // With `cuts_links`, the result of each link (see ops/chain.h) is a new placeholder, so that the
  // layers of a chain can be scheduled apart.
  Kernel(const graph::Primitive& primitive, std::string name, bool cuts_links = false);

  // Each comes after those that it reads.
  const std::vector<Step>& steps() const { return steps_; }
  const te::Tensor& output() const { return parameters_[input_count_]; }
  bool is_empty() const { return is_empty_; }
  // Those of an operator that has its own, which is then the whole kernel and no step. Else null.
  const loop::Stmt& own_loops() const { return own_loops_; }
  bool has_open_extents() const { return !extents_.empty(); }

  // The function of Backend::Schedule, from loops that were built directly or from a schedule.
  loop::Function With(const loop::Stmt& body) const;
  absl::StatusOr<loop::Function> Lower(const te::Schedule& schedule) const;

  // The work of the formula. The links must not be cut.
  loop::Work CountWork() const;

 private:
  std::string name_;
  size_t input_count_;
  bool is_empty_;
  std::vector<Step> steps_;
  loop::Stmt own_loops_;
  te::Tensors parameters_;
  std::vector<te::Definition> extents_;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_KERNEL_H_
