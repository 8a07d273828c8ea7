// The operators that ONNX Runtime defines, and that its tools write into models.

#ifndef TENON_COMPILER_ONNX_MICROSOFT_FAMILIES_H_
#define TENON_COMPILER_ONNX_MICROSOFT_FAMILIES_H_

#include "compiler/onnx/node.h"

namespace tenon::onnx_import::microsoft {

// Of the domain com.microsoft.
Converters AttentionConverters();
Converters DecoderConverters();
Converters FusedConverters();
Converters IntegerProductConverters();
Converters LowBitConverters();
Converters NormConverters();
Converters QLinearConverters();

// Those that it puts in the standard domain, though ONNX does not define them.
Converters UnofficialConverters();

}  // namespace tenon::onnx_import::microsoft

#endif  // TENON_COMPILER_ONNX_MICROSOFT_FAMILIES_H_
