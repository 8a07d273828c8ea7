// Winograd's convolution for 3x3 windows at a stride of 1.
//
// A tile of side x side outputs reads span x span inputs. Seen as polynomials, those inputs and the
// weights are taken to span x span points, multiplied there, and brought back:
//
//   outputs = C ((A inputs A') * (B weights B')) C'
//
// Summed over the input channels, the products at each point are one matrix product. A side of 4
// takes 36 multiplications in place of 144, and a side of 2 takes 16 in place of 36.

#ifndef TENON_COMPILER_OPS_WINOGRAD_H_
#define TENON_COMPILER_OPS_WINOGRAD_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "compiler/graph/attributes.h"
#include "compiler/tensor/tensor.h"

namespace tenon::ops {

// Their operands are the tensors of WinogradOperands, in that order. Only the second has the last.
inline constexpr std::string_view kWinogradConv = "winograd.conv2d";
inline constexpr std::string_view kWinogradOrDirectConv = "winograd_or_direct.conv2d";

struct Winograd {
  using Matrix = std::vector<std::vector<double>>;

  static constexpr int64_t kTaps = 3;

  // `side` is 2 or 4.
  explicit Winograd(int64_t side);

  int64_t points() const { return span * span; }

  int64_t side;
  int64_t span;
  Matrix input;   // A: [span, span]
  Matrix weight;  // B: [span, kTaps]
  Matrix output;  // C: [side, span]
};

// The operands of a call, as its tiles see them.
struct WinogradOperands {
  WinogradOperands(const te::Tensors& arguments, const graph::Attributes& attributes);

  // One of the inputs of a tile, which is given as its image, row and column. It is 0 in the
  // padding.
  te::Expr Input(const te::Exprs& tile, const te::Expr& row, const te::Expr& column,
                 const te::Expr& channel) const;
  te::Expr Weight(const te::Expr& point, const te::Expr& input, const te::Expr& output) const;

  // Whether the kernel transforms the weights as it goes, and so reads a quarter as many bytes.
  bool has_plain_weights() const { return panels.rank() == 3; }

  Winograd transforms;
  te::Tensor data;  // NHWC.
  // Those (see panels.h) of a matrix [inputs, outputs] for each point. Those of plain weights are
  // of one matrix [inputs * taps, outputs], and one vector wide.
  te::Tensor panels;
  te::Tensor taps;  // The plain weights, OIHW, for the tiles that are computed directly.
  // For each input channel, from 0 to 1: its largest weight in any filter, as a share of that
  // filter's largest.
  te::Tensor gains;
  // For an image of open size, perhaps: the panels of the plain weights, as a matrix
  // [taps * inputs, outputs]. The direct sum then serves where there are at most `few_pixels`.
  std::optional<te::Tensor> plain_panels;
  int64_t few_pixels;
  graph::Ints padding;
  te::Exprs tiles;  // How many images there are, and how many rows and columns of tiles in each.
};

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_WINOGRAD_H_
