// The properties that the fuzzer and the tests ask of the readers and the writers.

#ifndef TENON_COMPILER_SYNTAX_EXERCISE_H_
#define TENON_COMPILER_SYNTAX_EXERCISE_H_

#include <string_view>

#include "absl/status/status.h"
#include "base/blobs/blob_folder.h"
#include "compiler/syntax/parse.h"

namespace tenon::test {

// cpu:0, cuda:0, and the int64 constant [2, 3].
graph::MetaTable SampleMetaTable();

// OK if a typed module comes back equal from text and from serialised protobuf.
absl::Status CheckRoundTrips(const graph::Module& module, const graph::MetaTable& meta,
                             const BlobFolder& blobs);

// Reads `bytes` as graph text and as a serialised Module. OK if each is either refused as an input
// fault, or types and passes CheckRoundTrips.
absl::Status Exercise(std::string_view bytes, const BlobFolder& blobs);

}  // namespace tenon::test

#endif  // TENON_COMPILER_SYNTAX_EXERCISE_H_
