#ifndef TENON_COMPILER_BACKENDS_EPILOGUE_H_
#define TENON_COMPILER_BACKENDS_EPILOGUE_H_

#include <algorithm>

#include "compiler/loop/stmt.h"
#include "compiler/loop/walk.h"
#include "compiler/tensor/read_graph.h"
#include "compiler/tensor/tensor.h"

namespace tenon::backends {

// The element-wise operators between a contraction and the kernel's output, such as a bias and a
// ReLU.
class Epilogue {
 public:
  Epilogue(const te::Tensor& product, const te::Tensor& output)
      : product_(product), output_(output) {
    const loop::Expr own = output == product ? output(output.axes()) : output.body();
    value_ = te::InlineIf(
        Substitute(own, output.axes(), product.axes()),
        [&](const te::Tensor& read) { return !read.is_placeholder() && read != product; });
  }

  // Over the product's axes.
  const loop::Expr& value() const { return value_; }

  // The output, and the tensors of its shape that the epilogue reads, such as a residual.
  te::Tensors Tensors() const {
    te::Tensors tensors = {output_};
    for (const te::Tensor& read : te::Reads(value_)) {
      if (read != product_ && std::ranges::equal(read->shape, output_->shape, loop::Equal))
        tensors.push_back(read);
    }
    return tensors;
  }

  // Stores the output's element, given the finished sum.
  loop::Stmt Finish(const loop::Exprs& index, const loop::Expr& sum) const {
    return Store(output_.buffer(), index,
                 Rewrite(Substitute(value_, product_.axes(), index), [&](const loop::Expr& expr) {
                   return expr->buffer == product_.buffer() ? sum : expr;
                 }));
  }

 private:
  te::Tensor product_;
  te::Tensor output_;
  loop::Expr value_;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_EPILOGUE_H_
