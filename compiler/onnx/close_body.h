#ifndef TENON_COMPILER_ONNX_CLOSE_BODY_H_
#define TENON_COMPILER_ONNX_CLOSE_BODY_H_

#include "compiler/onnx/open_extents.h"

namespace tenon::onnx_import {

// Makes a loop's body, which was begun at `time`, a function of `parameters` alone. Each value that
// it takes from outside, or computes alike in every turn, gets one more parameter, and is added to
// `arguments`. What only a branch of the body computes stays in that branch.
ops::Built CloseBody(const graph::Expr& body, const OpenExtents& extents, int64_t time,
                     graph::Exprs& parameters, graph::Exprs& arguments);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_CLOSE_BODY_H_
