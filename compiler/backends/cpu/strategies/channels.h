// Loops over the channels of one pixel, a vector at a time.

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_CHANNELS_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_CHANNELS_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "compiler/loop/stmt.h"

namespace tenon::backends {

// Adjacent channels, which are worked on as one vector.
struct Channels {
  loop::Stmt ForEach(absl::FunctionRef<loop::Stmt(const loop::Expr& lane)> body) const {
    return loop::For("lane", count, loop::LoopKind::kVectorized, body);
  }

  loop::Expr first;
  int64_t count;
};

// `body` for each cache line of a constant number of channels. The last may be short.
loop::Stmt ForEachLine(const loop::Expr& channels, DType dtype,
                       absl::FunctionRef<loop::Stmt(const Channels&)> body);

// The larger of two floats. Unlike loop::Max it may drop a NaN, and so is one instruction.
inline loop::Expr Larger(const loop::Expr& a, const loop::Expr& b) {
  return Select(Lt(a, b), b, a);
}

// A reduction that starts at 0, and keeps a partial result for each lane of a cache line.
class LaneReduction {
 public:
  using Combine = loop::Expr (*)(const loop::Expr& a, const loop::Expr& b);

  static LaneReduction Sum(std::string name, DType dtype);
  // Of terms that are not negative. See Larger.
  static LaneReduction Largest(std::string name, DType dtype);

  // `body`, within which the partial results exist.
  loop::Stmt Around(const loop::Stmt& body) const;

  loop::Stmt Add(const loop::Expr& lane, const loop::Expr& term) const;
  loop::Expr At(const loop::Expr& lane) const { return Load(partials_, {lane}); }

  // Combines all the lanes into the first, which is then the result.
  loop::Stmt Fold() const;
  loop::Expr result() const { return At(0); }

 private:
  LaneReduction(std::string name, DType dtype, Combine combine);

  loop::Buffer partials_;
  Combine combine_;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_CHANNELS_H_
