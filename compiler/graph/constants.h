// Constants: which become weights, and what is computed from the rest at compile time.

#ifndef TENON_COMPILER_GRAPH_CONSTANTS_H_
#define TENON_COMPILER_GRAPH_CONSTANTS_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_set>

#include "base/blobs/blob_folder.h"
#include "compiler/graph/expr.h"

namespace tenon::graph {

// The most elements of a literal. That is room for shapes, position tables and small masks; larger
// results are left to the generated `prepare` step.
inline constexpr int64_t kMaxLiteralElements = 4096;

// A model's constant: a literal if it is one number or a few integers, and otherwise a weight,
// which is written to `blobs`. `bytes` must have the size of `type`.
absl::StatusOr<Expr> ImportConstant(TensorType type, std::string_view bytes,
                                    const BlobFolder& blobs);

// The literal that `expr` equals, if it calls a core operator on static shapes, and is either small
// and on literals, or empty. Otherwise `expr`.
absl::StatusOr<Expr> Fold(const Expr& expr);

// The value of a literal with one element.
std::optional<double> ScalarOf(const Expr& expr);

// Whether the node itself, apart from its operands, is plain data or arithmetic: a variable, a
// constant, an operator call, a tuple or a projection. When it is computed makes no difference.
bool IsPure(const Node& node);

// The nodes of `post_order` that are neither constants nor operators and kernels on constants
// alone. The others are the same in every call.
std::unordered_set<const Node*> VaryingNodes(const Exprs& post_order);

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_CONSTANTS_H_
