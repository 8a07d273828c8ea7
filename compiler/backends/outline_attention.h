#ifndef TENON_COMPILER_BACKENDS_OUTLINE_ATTENTION_H_
#define TENON_COMPILER_BACKENDS_OUTLINE_ATTENTION_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/backends/attention.h"
#include "compiler/backends/backend.h"

namespace tenon::backends {

using SuitsAttention = absl::FunctionRef<bool(const Attention& attention)>;

// Makes one kernel of each attention that suits: its two products and what is between them, the
// moves that split and repeat its heads, and the transpose that joins them again. Its scores are
// then never stored.
absl::StatusOr<graph::Expr> OutlineAttention(const graph::Expr& function, OwnsDevice owns,
                                             SuitsAttention suits);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_OUTLINE_ATTENTION_H_
