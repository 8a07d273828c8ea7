// Writes graph text: Relay's format 0.0.5, as docs/graph-language.md describes it.

#ifndef TENON_COMPILER_SYNTAX_PRINT_H_
#define TENON_COMPILER_SYNTAX_PRINT_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "base/blobs/blob_folder.h"
#include "compiler/graph/module.h"

namespace tenon::graph {

// Scalars print exactly, and a kernel's other constants are parameters. So the text says all that
// the kernel depends on.
std::string ToText(const Primitive& primitive);

// A Function node with no free variables, in the same style.
std::string ToText(const Expr& function);

// A module at any stage, for people. Comments give each tensor's type and the name of its origin.
// Constants other than scalars are meta[relay.Constant][N], and their elements are not shown.
std::string ToText(const Module& module);

// The same text, of a module that has not been fused, made to parse again with the meta table that
// the module was read with. Constants that are not from that table follow in a #[metadata] section.
// If together they pass `max_embedded_bytes`, it gives only their types, and the parser refuses it.
// A module that holds loop functions is an input error.
absl::StatusOr<std::string> ToWholeText(const Module& module, const BlobFolder& blobs,
                                        int64_t max_embedded_bytes);

}  // namespace tenon::graph

#endif  // TENON_COMPILER_SYNTAX_PRINT_H_
