// What the compiler knows about an operator. The records themselves are in compiler/ops.

#ifndef TENON_COMPILER_GRAPH_OP_H_
#define TENON_COMPILER_GRAPH_OP_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/tensor.h"
#include "compiler/graph/expr.h"
#include "compiler/loop/stmt.h"
#include "compiler/tensor/tensor.h"

namespace tenon::graph {

// How an operator reads its arguments, which decides what may share a kernel with it.
enum class Fusion : uint8_t {
  kElementwise,  // Each at the result's own index, with broadcasting.
  kInjective,    // One element each, from anywhere: it moves data.
  kReduce,       // Each element once, combining along the "axis" attribute.
  kRow,          // A whole row along the "axis" attribute, for a row of the result.
  kWindow,       // Overlapping parts, many times.
  kPacked,       // As kWindow, with weights that a back end has packed for its micro-kernel.
  kOpaque,       // By loops of its own, which are a whole kernel.
};

// What a pass may assume of an operator, beyond how it reads its arguments.
enum class Role : uint8_t {
  kNone,
  kConvert,  // Changes only the dtype.
  kShift,    // Adds its two arguments.
  kScale,    // Multiplies them.
  kView,     // Changes only the shape, so it needs no kernel.
  kExtent,   // Computes an extent (see ops/extents.h) from shapes alone, and so needs none either.
  kPermute,  // Puts the axes in the order of its "axes" attribute.
  kRepeat,   // Broadcasts its argument.
  kJoin,     // Puts its arguments side by side. Joining them in groups first gives the same.
  kPool,     // Reduces a window of "pool_size" in each channel of images in its "layout".

  kSoftmax,
  kSafeSoftmax,  // It gives zeros for a row of -inf.

  // The contractions. Each is a sum of products of its two arguments.
  kMatrixProduct,      // Of [..., rows, depth] and [..., depth, columns].
  kTransposedProduct,  // Of [..., rows, depth] and [columns, depth].
  kConvolution,        // Of images and filters.

  kWinograd,  // See ops/winograd.h.
  kLink,      // See ops/chain.h.

  kRecurrence,  // See ops/recurrence.h.

  kWriteRows,  // See ops/write_rows.cc.
  kCoarsen,    // See ops/coarse.h.
};

// A tensor type whose extents are arithmetic. Those that are not constants are open.
struct SymbolicType {
  TensorType ToTensorType() const;
  // As for a TensorType, as far as the constant extents tell.
  absl::Status Validate() const;

  int64_t rank() const { return std::ssize(shape); }

  DType dtype;
  te::Exprs shape;
};

using loop::Requirement;

struct TypeQuery {
  // An input error if `condition` is false already, and a requirement if that is not yet known.
  // The message is joined as by absl::StrCat, and may have extents in it.
  template <typename... Parts>
  absl::Status Require(const te::Expr& condition, const Parts&... message) const {
    if (loop::AsInt(condition) == 1) return absl::OkStatus();
    return Demand({condition, absl::StrCat(Shown(message)...)});
  }

  const std::vector<SymbolicType>& arguments;
  const Attributes& attributes;
  std::vector<Requirement>& requirements;

 private:
  template <typename Part>
  static const Part& Shown(const Part& part) {
    return part;
  }
  static std::string Shown(const te::Expr& extent);
  absl::Status Demand(Requirement requirement) const;
};

// A call that has passed its type rule, and whose requirements hold.
struct ComputeQuery {
  te::Tensors arguments;
  const Attributes& attributes;
  std::string name;  // For the result.
  DType dtype;       // Of the result.
  te::Exprs shape;   // Of the result.
  int64_t check;     // The number under which to report a bad index.
};

// A core operator has `infer` and `compute`. A composite one has `expand` in their place.
struct Op {
  static constexpr int kVariadic = -1;  // One argument or more.

  // "relu", for "nn.relu".
  std::string_view short_name() const { return name.substr(name.find('.') + 1); }
  bool is_contraction() const {
    return role == Role::kMatrixProduct || role == Role::kTransposedProduct ||
           role == Role::kConvolution;
  }

  std::string_view name;
  int arity;
  Fusion fusion;
  Role role = Role::kNone;
  std::vector<AttributeSpec> attributes;
  // An attribute that is declared as a list, and means something else as a single integer.
  std::string_view list_or_count;

  // The result's type. It must require whatever `compute` needs to be safe.
  std::function<absl::StatusOr<SymbolicType>(const TypeQuery&)> infer;
  std::function<te::Tensor(const ComputeQuery&)> compute;
  // In place of `compute`, for an algorithm that no formula spells, such as a sort: the loops that
  // fill `result`. Its parallel loops become a CPU's tasks, or a GPU's threads.
  std::function<loop::Stmt(const ComputeQuery&, const loop::Buffer& result)> loops;

  // Whether `loops` find a copy of the first argument in `result`, and read that argument nowhere
  // else. Where nothing else needs the argument, the result then takes its memory.
  bool updates_in_place = false;

  // For an operator whose second argument indexes its first: the extent that indices stay below.
  std::function<te::Expr(const TypeQuery&)> index_limit;

  // A cheaper expression with the same value, or `call` itself. May be null.
  absl::StatusOr<Expr> (*simplify)(const Expr& call) = nullptr;
  // For an operator that moves data and works in any layout: its attributes once each tensor's axes
  // are in another `order`, where new axis i is old axis order[i]. May be null.
  Attributes (*reorder)(Attributes attributes, const Ints& order) = nullptr;

  // The call in terms of core operators, given tensors. Its type is the call's.
  std::function<absl::StatusOr<Expr>(const Exprs& arguments, const Attributes&, const Origin&)>
      expand;

  // For an operator that takes extents (see ops/extents.h): how many arguments come before them. It
  // reads no element of the rest.
  size_t data_arguments = SIZE_MAX;

  // Made by the compiler alone. Modules may not use it, so it is free to change.
  bool internal = false;
};

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_OP_H_
