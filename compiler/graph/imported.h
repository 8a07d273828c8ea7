#ifndef TENON_COMPILER_GRAPH_IMPORTED_H_
#define TENON_COMPILER_GRAPH_IMPORTED_H_

#include <map>
#include <string>
#include <vector>

#include "compiler/graph/inputs.h"
#include "compiler/graph/module.h"
#include "compiler/graph/source_node.h"

namespace tenon::graph {

// What an importer makes of a model.
struct Imported {
  Module module;
  // By name, the inputs whose values decided a shape. The module is right for these values alone.
  std::map<std::string, Tensor> bound_values;
  // By name, the axes of the inputs that stay open, where the model describes them.
  std::map<std::string, std::vector<Dimension>> dimensions;
  // By name, the inputs and outputs whose uint8 elements are the codes of another dtype.
  std::map<std::string, DType> coded_inputs;
  std::map<std::string, DType> coded_outputs;
  // Of an ONNX model with one variant: its nodes outside branches and loops, in order.
  std::vector<SourceNode> nodes;
  // If it is a dissection of the model: the origins in each part.
  std::vector<std::vector<std::string>> parts;
};

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_IMPORTED_H_
