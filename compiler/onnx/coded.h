#ifndef TENON_COMPILER_ONNX_CODED_H_
#define TENON_COMPILER_ONNX_CODED_H_

// Tensors of the dtypes that are only for storage: see DType::is_coded.
//
// No graph has such a dtype. While a model is imported, a coded tensor is a label: a node that has
// the tensor's type, and whose one operand has its bytes. Whatever reads the tensor takes the label
// off, through the functions here, so a label must never become an operand of a call.

#include <string>

#include "compiler/onnx/value.h"

namespace tenon::onnx_import {

// Of an input or an output, which may be null.
bool IsCoded(const Expr& expr);

// The tensor of `dtype` with these codes, which are uint8.
Expr Coded(const Expr& codes, DType dtype);
Value Coded(const Value& codes, DType dtype);

// The tensor of `type` whose codes are packed in `bytes`, as base/coded/types.h packs them. Those
// have the shape of PackedShape.
Expr Packed(const Expr& bytes, const graph::Type& type);
// That of the tensor with a shorter last axis if its rows are whole bytes, and otherwise a
// vector's.
Shape PackedShape(const TensorType& type);

// Of integers.
inline Value LowBits(const Value& x, int64_t count) {
  return Apply("bitwise_and", x, (1 << count) - 1);
}

// The codes of `bits` bits in each uint8 along the last axis, from the lowest, each in a uint8.
Value BitFields(const Value& bytes, int64_t bits);

// These three take a tensor that is not coded too.
Value CodesOf(const Value& x);
// Its numbers, exactly, as float32, int8 or uint8.
Value Decoded(const Value& x);
// As ONNX's Gather. Of a packed tensor, it picks whole rows of bytes where it can.
Value Gathered(const Value& x, int64_t axis, const Value& indices);

// As the attributes of ONNX's Cast.
struct Rounding {
  bool saturates = true;    // For the 8-bit floats.
  std::string mode = "up";  // For float8_e8m0fnu.
};

// `x`, which is not coded, as ONNX's Cast converts it to a coded dtype. It rounds once.
Value Encoded(const Value& x, DType dtype, const Rounding& rounding = {});

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_CODED_H_
