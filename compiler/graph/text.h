// The graph IR as text, in the style of Relay's format.

#ifndef TENON_COMPILER_GRAPH_TEXT_H_
#define TENON_COMPILER_GRAPH_TEXT_H_

#include <string>

#include "compiler/graph/expr.h"

namespace tenon::graph {

// Scalars print exactly, and other constants as meta[relay.Constant][N]. So the text of a primitive
// function, whose other constants are parameters, says all that its kernel depends on.
std::string ToText(const Function& function);

// Also shows each value's type and origin, in a comment.
std::string ToText(const Module& module);

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_TEXT_H_
