// What attention and rotary embeddings do to tensors of [batch, head, position, feature].

#ifndef TENON_COMPILER_ONNX_MICROSOFT_HEADS_H_
#define TENON_COMPILER_ONNX_MICROSOFT_HEADS_H_

#include "compiler/onnx/value.h"

namespace tenon::onnx_import::microsoft {

// From [batch, position, head * feature], and back.
Value SplitHeads(const Value& x, const Extent& heads);
Value MergeHeads(const Value& x);

// Turns pairs of features by the angles in the caches' rows at `positions`, which is [batch or 1,
// position]. A row has an entry for each pair, and any further features stay as they are. A pair is
// two neighbours if `is_interleaved`, and otherwise has one feature from each half.
Value Rotate(const Value& x, const Value& positions, const Value& cos_cache, const Value& sin_cache,
             bool is_interleaved);

}  // namespace tenon::onnx_import::microsoft

#endif  // TENON_COMPILER_ONNX_MICROSOFT_HEADS_H_
