// The right operand of a packed contraction.
//
// Packing cuts a matrix [K, N] into panels of `width` columns, [ceil(N / width), K, width], with
// zeros past the last column. A register tile then reads its weights in one sequential stream.
//
// The panels of a product of float32 may be float16 or bfloat16. They may also be codes, as those
// of dequantize_blocks: then each byte holds adjacent rows of a column, the first in its lowest
// bits, and the scales and zero points of the blocks are in panels too.
//
// An instruction on bytes or on bfloat16 adds a `group` of adjacent products to each sum, which is
// of 32 bits. Its panels are [ceil(N / width), K / group, width * group], with each column's group
// together, and each run of the depth is padded with zeros to whole groups. One on bytes may want
// the other sign on the left: an `offset` of 128 makes int8 unsigned, and one of -128 makes uint8
// signed.

#ifndef TENON_COMPILER_OPS_PANELS_H_
#define TENON_COMPILER_OPS_PANELS_H_

#include <cstdint>
#include <vector>

#include "compiler/graph/op.h"

namespace tenon::ops {

// How a packed contraction reads its operands. It is worked out from the call's attributes.
struct PanelLayout {
  // Those that a contraction in groups adds to its own.
  static std::vector<graph::AttributeSpec> WithGroupAttributes(
      std::vector<graph::AttributeSpec> own);

  static bool IsGrouped(const graph::Attributes& attributes) {
    return attributes.contains("group");
  }

  PanelLayout(const graph::Attributes& attributes, const loop::Exprs& panels);

  DType SumsOf(DType operand) const;

  // Where a column's element is, along the last three axes of the panels. The depth is runs of
  // `run` elements, and this is at `step` in the run `segment`.
  loop::Exprs Index(const loop::Expr& segment, const loop::Expr& run, const loop::Expr& step,
                    const loop::Expr& column) const;

  // One term of a sum.
  loop::Expr Term(const loop::Expr& left, const loop::Expr& right) const;

  bool is_grouped;
  int64_t group;
  int64_t offset;    // Added to the left operand.
  loop::Expr width;  // In columns.
};

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_PANELS_H_
