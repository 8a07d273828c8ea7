// Attention's softmax, a tile of keys at a time, on sums as the tensor cores lay them out: a warp
// has 16 rows, and each four lanes share two of them.
//
// Each row keeps its greatest score so far, and the total of its weights relative to that. When the
// greatest rises, the total and the sums of the result shrink to match.

#ifndef TENON_COMPILER_BACKENDS_CUDA_KERNELS_ONLINE_SOFTMAX_H_
#define TENON_COMPILER_BACKENDS_CUDA_KERNELS_ONLINE_SOFTMAX_H_

#include <cstdint>
#include <vector>

#include "compiler/backends/attention.h"
#include "compiler/loop/stmt.h"

namespace tenon::backends {

class OnlineSoftmax {
 public:
  // The warp's rows start at `first_row`. It has tiles of `tile_keys`, and sums for `columns`.
  OnlineSoftmax(const Attention& attention, int64_t tile_keys, int64_t columns, loop::Expr batch,
                loop::Expr first_row, loop::Expr lane);

  // A tile's products of queries and keys, which Weigh turns into weights.
  const loop::Buffer& scores() const { return scores_; }
  // The weights in the operands' dtype: four words for each 16 keys.
  const loop::Buffer& words() const { return words_; }
  const loop::Buffer& sums() const { return sums_; }

  // `tiles`, which weigh each tile and add it to the sums, and then the store of the result.
  // `patches` is for the SumWriter.
  loop::Stmt Around(const loop::Stmt& tiles, const loop::Buffer& patches,
                    const loop::Expr& warp) const;

  loop::Stmt Weigh(const loop::Expr& first_key) const;
  // After Weigh, and before that tile is added.
  loop::Stmt ShrinkSums() const;
  loop::Stmt PackWords() const;

 private:
  loop::Stmt Score(const loop::Expr& first_key) const;
  loop::Stmt WeighRow(int64_t row) const;
  loop::Stmt Normalize() const;

  const Attention& attention_;
  int64_t tile_keys_;
  loop::Expr batch_;
  loop::Expr first_row_;
  loop::Expr lane_;
  loop::Buffer scores_;
  loop::Buffer words_;
  loop::Buffer sums_;
  // For each of the lane's two rows.
  loop::Buffer peaks_;
  loop::Buffer totals_;  // Of the lane's own keys.
  loop::Buffer factors_;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_KERNELS_ONLINE_SOFTMAX_H_
