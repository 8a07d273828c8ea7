// The graph IR: a typed, functional program over tensors.
//
// Nodes are immutable and shared, and a node with several users is computed once. Every node has
// its type from the moment that it is made, so a graph that exists is well typed. Nothing here
// recurses on the depth of a graph, destruction included.

#ifndef TENON_COMPILER_GRAPH_EXPR_H_
#define TENON_COMPILER_GRAPH_EXPR_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "base/digest.h"
#include "base/tensor.h"
#include "compiler/graph/attributes.h"
#include "compiler/graph/op.h"

namespace tenon::graph {

struct Node;
using Expr = std::shared_ptr<const Node>;
using Exprs = std::vector<Expr>;

struct Type {
  enum class Kind : uint8_t { kTensor, kTuple, kFunction };

  Kind kind = Kind::kTensor;
  TensorType tensor;
  std::vector<Type> parts;  // A tuple's fields; a function's parameters, then its result.

  bool operator==(const Type&) const = default;
};

// Its identity is its node, not its name.
struct Variable {
  std::string name;
};

// A constant whose elements the compiler may read and fold.
struct Literal {
  Tensor value;
};

// A constant whose elements no pass sees, so that no generated code depends on them.
struct Weight {
  BlobId blob;
};

// Operands: the arguments.
struct OpCall {
  const Op* op;
  Attributes attributes;
};

// Operands: the function, then the arguments.
struct Call {};

// Operands: the fields.
struct Tuple {};

// Operands: the tuple.
struct Projection {
  int64_t field;
};

// It has no operands: a walk over the graph around it does not enter it.
struct Function {
  Exprs parameters;
  Expr body;
  std::vector<std::string> output_names;  // Of an entry point; may be empty.
  bool primitive = false;                 // Whether it is compiled as one kernel.
};

struct Node {
  using Payload =
      std::variant<Variable, Literal, Weight, OpCall, Call, Tuple, Projection, Function>;

  ~Node();

  template <typename Kind>
  const Kind* As() const {
    return std::get_if<Kind>(&payload);
  }

  // Of a tensor.
  DType dtype() const { return type.tensor.dtype; }
  const Shape& shape() const { return type.tensor.shape; }
  int64_t rank() const { return type.tensor.rank(); }

  // Whether this calls the operator of that name.
  bool Calls(std::string_view op) const;
  // Of an operator call.
  const Op& op() const { return *std::get<OpCall>(payload).op; }
  const Attributes& attributes() const { return std::get<OpCall>(payload).attributes; }

  Payload payload;
  mutable Exprs operands;  // Only a destructor changes it.
  Type type;
  std::string origin;  // The source node that it came from, if known.
};

struct Module {
  const Function& main() const { return functions.at("main"); }

  std::map<std::string, Function> functions;
};

Expr MakeVariable(std::string name, TensorType type);
Expr MakeLiteral(Tensor value);
Expr MakeWeight(TensorType type, BlobId blob);
Expr MakeTuple(Exprs fields);
Expr MakeFunction(Function function);

// These apply the type rules. Errors start with the origin and the operator.
absl::StatusOr<Expr> MakeOpCall(const Op& op, Exprs arguments, Attributes attributes,
                                std::string origin);
absl::StatusOr<Expr> MakeCall(Expr function, const Exprs& arguments);
absl::StatusOr<Expr> MakeProjection(Expr tuple, int64_t field);

// `original` over other operands, with its type inferred again.
absl::StatusOr<Expr> WithOperands(const Expr& original, Exprs operands);

// The tensors that a function returns: the fields of a tuple, or else the body alone.
Exprs Outputs(const Function& function);

TypeQuery TypeQueryOf(const Expr& op_call);

// The tensor expression of an operator call, over tensors that stand for its arguments.
te::Tensor ComputeOf(const Expr& op_call, te::Tensors arguments, int64_t check);

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_EXPR_H_
