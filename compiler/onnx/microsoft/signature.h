// ONNX has no schema for these operators, so each states what its inputs and attributes must be.

#ifndef TENON_COMPILER_ONNX_MICROSOFT_SIGNATURE_H_
#define TENON_COMPILER_ONNX_MICROSOFT_SIGNATURE_H_

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "compiler/onnx/node.h"

namespace tenon::onnx_import::microsoft {

enum class Holds : uint8_t {
  kAnything,
  kFloats,
  kIntegers,
  kBytes,  // int8 or uint8.
  kBools,
};

struct Parameter {
  static constexpr int kAnyRank = -1;

  enum class Presence : uint8_t { kRequired, kOptional, kRefused };

  std::string_view name;
  Holds holds = Holds::kAnything;
  int rank = kAnyRank;
  Presence presence = Presence::kRequired;
};

inline Parameter Optional(Parameter parameter) {
  parameter.presence = Parameter::Presence::kOptional;
  return parameter;
}

// An input that ONNX Runtime defines, and that is not supported.
inline Parameter Refused(std::string_view name) {
  return {.name = name, .presence = Parameter::Presence::kRefused};
}

// `convert` sees only nodes whose inputs fit the parameters.
Converter Checked(std::string_view op_type, std::vector<Parameter> parameters,
                  std::function<Built(Node&)> convert);

// The value, with these extents. If it has others, the compile fails, or else the call.
Value Shaped(Value value, std::string_view name, const Extents& shape);

// A tensor of one element as a scalar. Any other is an error.
Value Single(const Value& value, std::string_view name);

// An attribute that must be from 1 to INT32_MAX, and that is required unless it has a fallback.
// After an error it gives 1.
int64_t CountAttribute(Node& node, std::string_view name, int64_t fallback = 0);

// Accepts an integer attribute only if it is left out or has this value.
void RequireDefault(Node& node, std::string_view name, int64_t value = 0);

}  // namespace tenon::onnx_import::microsoft

#endif  // TENON_COMPILER_ONNX_MICROSOFT_SIGNATURE_H_
