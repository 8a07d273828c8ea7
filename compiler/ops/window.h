// What passes and importers need to know about convolution and pooling.

#ifndef TENON_COMPILER_OPS_WINDOW_H_
#define TENON_COMPILER_OPS_WINDOW_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "compiler/graph/attributes.h"

namespace tenon::ops {

// The limit on a window's size, strides, dilation and padding. It keeps their products far from
// overflow.
inline constexpr int64_t kMaxWindowSetting = 1 << 24;

// A convolution of NHWC data in groups of a power of two of inputs, and as many outputs. Its
// weights are [height, width, distance, input], and are for the output whose number is the input's
// xor that distance. So a vector of channels only ever meets its own lanes, in another order.
inline constexpr char kNarrowConv[] = "narrow.conv2d";

// The "padding" attribute as top, left, bottom and right. One number serves for all four, and two
// for the height and the width.
graph::Ints PaddingOf(const graph::Attributes& attributes);

// Checks the data's `layout`, and that the "out_layout" attribute asks for no other.
absl::Status CheckLayouts(const graph::Attributes& attributes, const std::string& layout);

// The last axis of a packed convolution's sum is as long a run of adjacent data as there is: a
// whole row of the window if this is true, and otherwise one pixel's channels.
bool SumsWholeRows(const graph::Attributes& attributes, int64_t groups);

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_WINDOW_H_
