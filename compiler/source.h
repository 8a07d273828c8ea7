// Reads the model of a compile, in whichever form it came.

#ifndef TENON_COMPILER_SOURCE_H_
#define TENON_COMPILER_SOURCE_H_

#include "base/blob_folder.h"
#include "compiler/graph/imported.h"

namespace tenon {

namespace v1 {
class CompileSpec;
class Signature;
}  // namespace v1

absl::StatusOr<graph::Imported> ImportSource(const v1::CompileSpec& spec, const BlobFolder& blobs);

// The signature of `model` once it is compiled to `main`, which may return wider types.
v1::Signature SignatureOf(const graph::Imported& model, const graph::Function& main);

}  // namespace tenon

#endif  // TENON_COMPILER_SOURCE_H_
