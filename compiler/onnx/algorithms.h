// What several converters need and no one operator does. All are compositions, and so run on every
// device, with one result whatever the number of threads.

#ifndef TENON_COMPILER_ONNX_ALGORITHMS_H_
#define TENON_COMPILER_ONNX_ALGORITHMS_H_

#include <cstdint>
#include <string_view>

#include "compiler/onnx/value.h"

namespace tenon::onnx_import {

// The position of the first or last element that is the "min" or the "max", with its axis kept. NaN
// wins.
Value ArgExtreme(const Value& x, std::string_view extreme, int64_t axis, bool last = false);

// Stable.
Value Argsort(const Value& x, int64_t axis, bool ascends = true);

// Each element, combined by a binary operator with all before it.
Value Accumulate(Value x, std::string_view op, int64_t axis, double identity);

// For each of `limits`, how many elements of an ascending vector are no greater.
Value CountUpTo(const Value& sorted, const Value& limits);

// Puts updates[i] in data[rows[i]], in order; or combines the two by a binary operator, if `op`
// names one. `rows` is a vector, and in range.
Value ScatterRows(const Value& data, const Value& rows, const Value& updates, std::string_view op);

// An index of ONNX's as one from 0. It fails the job if it is out of range.
Value CheckedIndex(const Value& index, const Extent& extent);

// The positions at which a vector of bools is true. The data decides how many they are.
Value TruePositions(const Value& mask);

// Rows of the coordinates of positions in a shape.
Values Unravel(Value positions, const Extents& shape);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_ALGORITHMS_H_
