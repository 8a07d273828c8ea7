#ifndef TENON_COMPILER_OPS_LOOP_WRITER_H_
#define TENON_COMPILER_OPS_LOOP_WRITER_H_

// A notation for an operator's own loops (see graph::Op::loops), which reads like the algorithm.
//
//   LoopWriter code;
//   code.Parallel("row", rows, [&](const Expr& row) {
//     const Cell total = code.Local("total", Constant(kFloat32, 0));
//     code.For("i", length, [&](const Expr& i) { code.Set(total, *total + x({row, i})); });
//     code.Store(result, row, *total);
//   });
//   return std::move(code).Finish();

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/loop/stmt.h"

namespace tenon::ops {

// A variable that the loops may change.
struct Cell {
  // Its value at the statement that this becomes a part of.
  loop::Expr operator*() const { return loop::Load(buffer, {0}); }

  loop::Buffer buffer;
};

// The element at a position in row-major order.
inline loop::Expr At(const loop::Buffer& buffer, const loop::Expr& position) {
  return loop::Load(buffer, {position});
}

// Each call adds a statement to the innermost body that is being written. A name lasts to the end
// of that body.
class LoopWriter {
 public:
  using Expr = loop::Expr;
  using Body = absl::FunctionRef<void(const Expr& index)>;
  using Block = absl::FunctionRef<void()>;

  // How many iterations Vectors takes at once.
  static constexpr int64_t kLanes = 16;

  // The value that an expression has now, whatever is stored later.
  Expr Let(std::string name, const Expr& value);
  Cell Local(std::string name, const Expr& initial);
  // Uninitialised. On a GPU, it belongs to a thread if it is made in an innermost parallel loop.
  // Only a processor takes a count that is open.
  loop::Buffer Array(std::string name, DType dtype, const Expr& count);

  void Set(const Cell& cell, const Expr& value) { Store(cell.buffer, 0, value); }
  // `position` is in row-major order.
  void Store(const loop::Buffer& buffer, const Expr& position, const Expr& value);
  void Add(loop::Stmt statement);

  // An extent below 1 gives no iteration.
  void For(std::string name, const Expr& extent, Body body);
  void Unrolled(std::string name, int64_t count, Body body);
  // The iterations of the rest must be independent.
  void Parallel(std::string name, const Expr& extent, Body body);
  // One vector. Every store must be at a position that depends on the lane, and no branch may.
  void Lanes(int64_t count, Body body);
  // Whole vectors, and then what is left singly. `body` is called for each of the two.
  void Vectors(std::string name, const Expr& extent, Body body);

  // Combines the elements of an array, whose count is a power of two, half with half. That spoils
  // it.
  Expr Fold(const loop::Buffer& array, absl::FunctionRef<Expr(const Expr&, const Expr&)> combine);

  // Whether a condition holds for any index below `count`, a multiple of kLanes. It is tested on
  // vectors, and the answers are combined as `flag`: an integer type as wide as what it compares.
  Expr Any(int64_t count, DType flag, absl::FunctionRef<Expr(const Expr& index)> holds);

  void If(const Expr& condition, Block then);
  void If(const Expr& condition, Block then, Block otherwise);

  loop::Stmt Finish() && { return Close(0); }

 private:
  void Loop(std::string name, const Expr& extent, loop::LoopKind kind, Body body);
  loop::Stmt Nested(Block block);
  // Removes the steps from `first` on, and makes one statement of them.
  loop::Stmt Close(size_t first);

  // A whole statement, or else a let or an allocation, whose body is the later steps.
  struct Step {
    loop::Stmt statement;
    std::function<loop::Stmt(loop::Stmt rest)> around;
  };
  std::vector<Step> steps_;
};

// A shape as lines along one of its axes.
struct Lines {
  Lines(const loop::Exprs& shape, int64_t axis);

  loop::Expr count() const { return outer * inner; }
  // The position in row-major order of an element of a line.
  loop::Expr Position(const loop::Expr& line, const loop::Expr& index) const {
    if (AsInt(inner) == 1) return line * length + index;
    return (FloorDiv(line, inner) * length + index) * inner + FloorMod(line, inner);
  }

  loop::Expr outer;  // The product of the extents before the axis.
  loop::Expr length;
  loop::Expr inner;  // That of those after it.
};

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_LOOP_WRITER_H_
