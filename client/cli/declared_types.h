// What a model's own file says of its inputs and outputs, before any compile.

#ifndef TENON_CLIENT_CLI_DECLARED_TYPES_H_
#define TENON_CLIENT_CLI_DECLARED_TYPES_H_

#include <map>
#include <optional>
#include <string>

#include "base/tensor.h"
#include "client/model.h"

namespace tenon::cli {

// A part that the model leaves open is absent, and an open extent is kOpenExtent.
struct DeclaredType {
  std::optional<DType> dtype;
  std::optional<Shape> shape;
};

struct DeclaredTypes {
  std::map<std::string, DeclaredType> inputs;
  std::map<std::string, DeclaredType> outputs;
};

// For an artifact, or for an ONNX model, which it parses again. Only the compiler knows the types
// of a module.
std::optional<DeclaredTypes> DeclaredTypesOf(const Model& model);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_DECLARED_TYPES_H_
