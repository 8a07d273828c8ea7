// The types of the graph IR.

#ifndef TENON_COMPILER_GRAPH_TYPE_H_
#define TENON_COMPILER_GRAPH_TYPE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/tensor.h"
#include "compiler/graph/extent.h"

namespace tenon::graph {

// How deep functions, branches, types and patterns may nest. Code may recurse on those, and on
// nothing else: chains of operators and of lets have no limit.
inline constexpr int kMaxNesting = 200;

// The built-in data type of raw memory. It has no parameters and no constructors.
inline constexpr std::string_view kStorage = "Storage";

struct Type {
  enum class Kind : uint8_t {
    kUnknown,    // Not stated, and not yet inferred.
    kTensor,     // Its extents may be open.
    kTuple,      // Parts: the fields.
    kFunction,   // Parts: the parameters, then the result.
    kReference,  // Parts: what it holds.
    kData,       // The data type `name`. Parts: its arguments.
    kParameter,  // The type parameter `name` of a function or a data type.
  };

  // Each open extent is a new symbol.
  static Type Of(TensorType tensor);
  static Type Of(DType dtype, Extents extents);
  static Type TupleOf(std::vector<Type> fields);

  bool is_known() const { return kind != Kind::kUnknown; }
  bool is_tensor() const { return kind == Kind::kTensor; }
  bool is_tuple() const { return kind == Kind::kTuple; }
  bool is_function() const { return kind == Kind::kFunction; }

  // As graph text spells it. An unknown type is "_".
  std::string ToString() const;

  // Of a tensor.
  Extents extents() const { return formulas.empty() ? ToExtents(tensor.shape) : formulas; }

  // To this, one open extent is like another.
  bool operator==(const Type& other) const {
    return std::tie(kind, tensor, parts, name, parameters) ==
           std::tie(other.kind, other.tensor, other.parts, other.name, other.parameters);
  }

  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Type& type) {
    sink.Append(type.ToString());
  }

  Kind kind = Kind::kUnknown;
  TensorType tensor;
  std::vector<Type> parts;
  std::string name;
  std::vector<std::string> parameters;  // The type parameters of a polymorphic function.
  // The extents of a tensor, if any is open. Values whose types share a symbol share that extent,
  // so a type is copied only to a value that is sure to have the same shape. No format stores them,
  // and a module that has lost them is only slower.
  Extents formulas;
};

// The type of another value, each of whose open extents is a new symbol.
Type WithNewSymbols(Type type);

// Whether a tensor anywhere within `type` has an open extent.
bool HasOpenExtent(const Type& type);

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_TYPE_H_
