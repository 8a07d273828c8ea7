// From a fused graph to the program that launches its kernels.

#ifndef TENON_COMPILER_BYTECODE_GENERATE_H_
#define TENON_COMPILER_BYTECODE_GENERATE_H_

#include <cstdint>
#include <string>
#include <unordered_map>

#include "compiler/graph/expr.h"

namespace tenon::v1 {
class Manifest;
}  // namespace tenon::v1

namespace tenon::bytecode {

// For each call of a primitive function, its index in Manifest.kernels.
using KernelIndices = std::unordered_map<const graph::Node*, int>;

// Fills in the program and its memory figures, given the manifest's kernels. Whatever depends on no
// input goes to "prepare". In "main", every tensor but the outputs lies in one planned arena.
void GenerateProgram(const graph::Function& main, const KernelIndices& kernels,
                     v1::Manifest& manifest);

// The manifest's program as text, for people.
std::string ToText(const v1::Manifest& manifest);

}  // namespace tenon::bytecode

#endif  // TENON_COMPILER_BYTECODE_GENERATE_H_
