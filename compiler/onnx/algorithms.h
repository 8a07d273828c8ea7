// What several converters need and no one operator does.

#ifndef TENON_COMPILER_ONNX_ALGORITHMS_H_
#define TENON_COMPILER_ONNX_ALGORITHMS_H_

#include <cstdint>
#include <string_view>

#include "compiler/onnx/value.h"

namespace tenon::onnx_import {

// The position of the first or last element that is the "min" or the "max", with its axis kept. NaN
// wins.
Value ArgExtreme(const Value& x, std::string_view extreme, int64_t axis, bool last = false);

// The row-major positions at which a tensor of bools is true. The data decides how many they are.
Value TruePositions(const Value& mask);

// Rows of the coordinates of positions in a shape.
Values Unravel(Value positions, const Extents& shape);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_ALGORITHMS_H_
