// The shapes within a kernel, in terms of the open extents of its parameters.

#ifndef TENON_COMPILER_GRAPH_KERNEL_SHAPES_H_
#define TENON_COMPILER_GRAPH_KERNEL_SHAPES_H_

#include <unordered_map>
#include <vector>

#include "compiler/graph/expr.h"
#include "compiler/graph/op.h"

namespace tenon::graph {

struct KernelShapes {
  static KernelShapes Of(const Primitive& primitive);

  // The shapes in order, as "(n0, 384) (384) (n0, 384); typically n0=128", or nothing if the
  // kernel's graph text implies them. With that text, it decides the kernel's code.
  std::string description;

  // Of every parameter and call. Each extent is a constant or a variable, and extents that are
  // known to be equal have one variable.
  std::unordered_map<const Node*, te::Exprs> shapes;

  // The parameters' shapes again, where a variable that stood earlier has a new one in its place.
  std::vector<te::Exprs> given;

  // The other variables, each after those that its value uses.
  std::vector<te::Definition> derived;
  // In the order of the calls. Each message starts with its call's origin and operator.
  std::vector<Requirement> requirements;
};

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_KERNEL_SHAPES_H_
