#ifndef TENON_COMPILER_BACKENDS_CPU_PASSES_SPLICE_H_
#define TENON_COMPILER_BACKENDS_CPU_PASSES_SPLICE_H_

#include "absl/functional/function_ref.h"
#include "compiler/graph/expr.h"
#include "compiler/ops/builder.h"

namespace tenon::backends {

// Makes one kernel from the bodies of several.
class Splice {
 public:
  // What an argument of a call, at a position from 0, is within the new kernel.
  using Argument = absl::FunctionRef<ops::Built(size_t position, const graph::Expr& argument)>;

  // A new parameter, which stands for `argument`.
  graph::Expr Pass(const graph::Expr& argument);

  // The body of a kernel's call. By default, each of its arguments is passed.
  ops::Built Inline(const graph::Expr& call, Argument argument);
  ops::Built Inline(const graph::Expr& call);

  // The call of the new kernel.
  ops::Built Finish(const ops::Built& body) &&;

 private:
  graph::Exprs parameters_;
  graph::Exprs arguments_;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_PASSES_SPLICE_H_
