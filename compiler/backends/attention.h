// The one description of attention, from which each of its kernels builds loops:
//
//   result[batch, row, column] = the sum, over the keys, of  weight[row, key] * value[key, column]
//   weight[row] = softmax(score(the sum, over the depth, of  query[row, depth] * key[key, depth]))
//
// `score` is any element-wise function, such as a scale and a mask.

#ifndef TENON_COMPILER_BACKENDS_ATTENTION_H_
#define TENON_COMPILER_BACKENDS_ATTENTION_H_

#include <cstdint>
#include <optional>

#include "compiler/backends/contraction.h"
#include "compiler/backends/kernel.h"
#include "compiler/loop/simplify.h"

namespace tenon::backends {

struct Attention {
  // What a row gives whose softmax is NaN, as it is if all its keys are masked.
  enum class Masked : uint8_t { kNan, kZeroIfMasked, kZeroIfNan };

  // Empty unless the kernel is that, with data movement alone before it and a transpose at most
  // after it. The depth and the columns must be static.
  static std::optional<Attention> Of(const Kernel& kernel);

  // Whether a row's result is zeros, given the total of its weights before they are divided by it.
  // That is 1 or more, unless every key is masked or there is none.
  loop::Expr IsVoid(const loop::Expr& total) const;

  // Stores an element of the kernel's output.
  loop::Stmt Finish(const loop::Expr& batch, const loop::Expr& row, const loop::Expr& column,
                    const loop::Expr& value) const;

  DType dtype;  // Of the three operands.
  AxisGroup batches;
  // Each of these has one axis.
  AxisGroup rows;
  AxisGroup keys;
  AxisGroup depth;
  AxisGroup columns;
  loop::Simplifier ranges;  // Of all those variables.

  // Loads with a flat index, over those variables.
  loop::Expr query;
  loop::Expr key;
  loop::Expr value;

  // The score is `score * scale`. The first is over `product` too, and the second is positive.
  loop::Expr product = loop::Variable("product", kFloat32);
  loop::Expr score;
  double scale = 1;
  Masked masked = Masked::kNan;

  loop::Buffer output;
  loop::Exprs output_index;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_ATTENTION_H_
