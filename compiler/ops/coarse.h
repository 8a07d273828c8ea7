// Products of weights in few bits by floats that the model allows to be rounded to bytes.
//
// coarsen(x) is `x`, which may have been rounded so: each block of "block_size" along its last axis
// becomes multiples of 1/127 of its largest magnitude. The reference rounds nothing.
//
// A back end that gains by it stores both sides of the product as int32 words, a block at a time:
//
//   coarse.rows     [..., blocks, words + 2]       the bytes, their scale, and a correction
//   coarse.panels   [panels, blocks, lines, width] the codes, their scale, and perhaps an offset
//
// Byte j of word w of a block is its element j * words + w. A line of codes has a word for each of
// the panel's columns. Its bytes hold 8 / bits fields, and field f of line i meets word
// i * (8 / bits) + f. So a panel is read in one stream, and a shift and a mask unpack it.
//
// With one "zero" for all the codes, the correction is the sum of the bytes times -zero, and the
// block's integer sum starts from it. Otherwise it is the float sum of the rounded block, which
// multiplies the offset, -zero * scale.

#ifndef TENON_COMPILER_OPS_COARSE_H_
#define TENON_COMPILER_OPS_COARSE_H_

#include <cstdint>
#include <string_view>

#include "compiler/graph/attributes.h"

namespace tenon::ops {

inline constexpr std::string_view kCoarseProduct = "coarse.matmul";

// The attributes that the three internal operators share.
struct CoarseLayout {
  // For `zero`: each block has its own.
  static constexpr int64_t kZeroPerBlock = -1;

  static CoarseLayout Of(const graph::Attributes& attributes) {
    return {attributes.Int("block_size"), attributes.Int("bits"), attributes.Int("zero")};
  }
  graph::Attributes ToAttributes() const {
    return {{"block_size", block_size}, {"bits", bits}, {"zero", zero}};
  }

  bool has_offsets() const { return zero == kZeroPerBlock; }
  int64_t words() const { return block_size / 4; }
  int64_t fields() const { return 8 / bits; }
  int64_t lines_of_codes() const { return words() / fields(); }
  int64_t lines() const { return lines_of_codes() + (has_offsets() ? 2 : 1); }

  int64_t block_size;  // A power of two, from 16.
  int64_t bits;
  int64_t zero;
};

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_COARSE_H_
