// The passes over a typed function of the graph IR that hold for every device. They rewrite its
// operator calls, and keep the rest. compiler/driver/optimize.cc gives their order.

#ifndef TENON_COMPILER_PASSES_PASSES_H_
#define TENON_COMPILER_PASSES_PASSES_H_

#include <cstdint>
#include <optional>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/graph/expr.h"

namespace tenon::passes {

// A result of an entry point that is a parameter of its next call.
struct Carried {
  size_t input;
  size_t output;  // A field of the result, if that is a tuple.
  // GrowInPlace finds these two. The second is how many positions a call writes.
  std::optional<int64_t> growing_axis;
  std::optional<graph::Extent> positions;
};

// Has each state that only grows along an axis, by a concatenation or by a pad, be appended to. The
// function then takes and gives it with that axis first. No other function may call this one.
absl::StatusOr<graph::Expr> GrowInPlace(const graph::Expr& function, std::span<Carried> states);

// Replaces each composite operator with the core operators that it stands for, and gives variadic
// operators their arguments one by one. The passes below know nothing else.
absl::StatusOr<graph::Expr> ExpandComposites(const graph::Expr& function);

// Substitutes each let whose value is nothing but operator calls, tuples and projections, so that
// they fuse with their users. One stays if a function within it uses its variable.
absl::StatusOr<graph::Expr> InlineLets(const graph::Expr& function);

// Replaces a projection of a tuple that is written out with the field itself, unless that would
// lose a side effect of another field.
absl::StatusOr<graph::Expr> ResolveFields(const graph::Expr& function);

// Folds calls on literals, moves a softmax to the last axis, and applies each operator's own
// `simplify`, which merges reshapes and transposes, and squares by multiplying.
absl::StatusOr<graph::Expr> Simplify(const graph::Expr& function);

// Turns a concatenation of very many tensors into a tree of them, since the time to compile a
// kernel grows faster than the number of its arguments.
absl::StatusOr<graph::Expr> SplitConcatenations(const graph::Expr& function);

// Moves a constant factor for each channel, such as a batch norm's, from a convolution's result
// into its weights, and merges the constant offsets around it.
absl::StatusOr<graph::Expr> FoldScales(const graph::Expr& function);

// Has the operators on float32 tensors work in `dtype` instead. Whatever else passes a tensor on,
// such as a call or a result, still does so in float32. Work on constants alone stays in float32,
// and its finite results saturate. So do the calls that are kept, and nothing rounds what passes
// between those.
using IsKept = absl::FunctionRef<bool(const graph::Node& call)>;
absl::StatusOr<graph::Expr> Narrow(const graph::Expr& function, DType dtype, IsKept is_kept);

// Has the calls that are kept work in float32 where they have 16-bit floats. Nothing rounds what
// passes between them.
absl::StatusOr<graph::Expr> KeepWide(const graph::Expr& function, IsKept is_kept);

// Puts images in channels-last order from the first window operator to the last that can take them
// so. Filters become HWIO, and the right side of a matrix product [depth, columns].
absl::StatusOr<graph::Expr> ChooseLayouts(const graph::Expr& function);

// Whether ChooseLayouts leaves the result of an operator call in channels-last order.
bool BecomesChannelsLast(const graph::Node& call, bool has_channels_last_operand);

// Where a tensor is quantised only to be dequantised again, rounds and clamps it as floats. The
// values are the same.
absl::StatusOr<graph::Expr> FoldRequantization(const graph::Expr& function);

// Where a quantised layer divides its result by a constant step, divides its scales and its bias
// instead.
absl::StatusOr<graph::Expr> FoldSteps(const graph::Expr& function);

// Replaces each call of coarsen (see ops/coarse.h) with its argument.
absl::StatusOr<graph::Expr> DropCoarsening(const graph::Expr& function);

// Merges equal calls on the same constants, so that a weight which is used many times is packed and
// kept once.
absl::StatusOr<graph::Expr> ShareConstants(const graph::Expr& function);

// Likewise, and also merges the equal calls of one scope that make indices and masks, or look
// values up by them, as each layer of a decoder does. Other calls are rarely equal, and may fuse
// better apart.
absl::StatusOr<graph::Expr> ShareConstantsAndIndices(const graph::Expr& function);

// Groups operators into primitive functions, one for each kernel. Only views and extents stay
// outside, since they need no kernel.
absl::StatusOr<graph::Expr> Fuse(const graph::Expr& function);

// Like Fuse, but every operator is alone in its function.
absl::StatusOr<graph::Expr> Isolate(const graph::Expr& function);

// Computes every floating-point value in float64, and gives every type within the function that
// dtype. A cast still rounds to the type that it names. With
// `keep_parameters`, for an entry point, the function's own parameters do not change.
absl::StatusOr<graph::Expr> Widen(const graph::Expr& function, bool keep_parameters);

}  // namespace tenon::passes

#endif  // TENON_COMPILER_PASSES_PASSES_H_
