// A model's nodes as its file has them, beside the expressions that they became.

#ifndef TENON_COMPILER_GRAPH_SOURCE_NODE_H_
#define TENON_COMPILER_GRAPH_SOURCE_NODE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/graph/expr.h"

namespace tenon::graph {

struct SourceTensor {
  std::string name;
  std::string stem;  // The name, less what a quantiser has added to it.
  Expr value;
  std::optional<DType> coded;  // The dtype whose codes `value` has, if any.
  // Scalars, if it has integers that stand for (value - zero) * scale. Otherwise null.
  Expr scale;
  Expr zero;
};

struct SourceNode {
  // What tools that quantise or convert a model do with such a node.
  enum class Role : uint8_t {
    kOther,
    kInput,           // It is the model's input.
    kProduct,         // It has most of a layer's arithmetic.
    kIntegerProduct,  // Likewise, and a later kScale gives its sums their scale.
    kScale,
    kConversion,     // They add it. Its first output stands for the numbers of its first input.
    kNormalization,  // They may fold it into the weights before it.
    kClamp,          // They may leave it to the range of the integers before it.
  };

  std::string name;  // As Origin::ToString.
  std::string op;    // The same for an operator and for its quantised forms.
  Role role = Role::kOther;
  Exprs inputs;
  std::vector<SourceTensor> outputs;
};

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_SOURCE_NODE_H_
