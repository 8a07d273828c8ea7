// ONNX's operators that draw random numbers. See ops/random.cc for the generator.

#include <bit>
#include <cstdint>
#include <numbers>
#include <optional>
#include <string>

#include "base/formats/onnx_tensor.h"
#include "base/status.h"
#include "compiler/onnx/node.h"

namespace tenon::onnx_import {
namespace {

// A hash (FNV-1a) of the node's name, and so the same however often the node is converted, and
// whatever else the model has. Nodes that share a stream still get different keys from it.
int64_t StreamOf(const Node& node) {
  uint32_t hash = 0x811C9DC5;
  for (const char c : node.build().origin().name)
    hash = (hash ^ static_cast<uint8_t>(c)) * 0x01000193;
  return hash;
}

// The node's "seed" attribute, if it has one. Only Dropout's is an integer.
Ints OwnSeed(Node& node) {
  if (const std::optional<int64_t> seed = node.Find<int64_t>("seed")) return {*seed};
  if (const std::optional<double> seed = node.Find<double>("seed"))
    return {std::bit_cast<int64_t>(*seed)};
  return {};
}

// From 0 to below 1. Each call of this gives other numbers.
Value Uniform(Node& node, DType dtype, const Extents& shape) {
  const graph::BuiltinCall draw{graph::Builtin::kDrawKey,
                                {{"stream", StreamOf(node)}, {"seed", OwnSeed(node)}}};
  const Value key =
      node.Keep(MakeNode(draw, {}, graph::Type::Of({kUInt64, {3}}), node.build().origin()));
  return key.Apply("random.uniform", {node.Argument(Product(shape))}, {{"dtype", dtype.name()}})
      .Reshape(shape);
}

DType Promoted(DType dtype) { return dtype.is_half() ? kFloat32 : dtype; }

// By Box and Muller's method.
Value Normal(Node& node, DType dtype, const Extents& shape) {
  const Value radius =
      ((1 - Uniform(node, Promoted(dtype), shape)).Apply("log") * -2).Apply("sqrt");
  const Value angle = Uniform(node, Promoted(dtype), shape) * (2 * std::numbers::pi);
  return (radius * angle.Apply("cos") * node.Real("scale", 1) + node.Real("mean", 0)).Cast(dtype);
}

Value InRange(Node& node, DType dtype, const Extents& shape) {
  const double low = node.Real("low", 0);
  return (Uniform(node, dtype, shape).Promote() * (node.Real("high", 1) - low) + low).Cast(dtype);
}

absl::StatusOr<DType> DTypeOr(Node& node, DType fallback) {
  const std::optional<int64_t> stated = node.Find<int64_t>("dtype");
  return stated ? DTypeFromOnnx(static_cast<int32_t>(*stated)) : fallback;
}

using Distribution = Value (*)(Node& node, DType dtype, const Extents& shape);

// With an input, it draws a tensor like that one.
Converter Drawing(std::string_view op_type, int inputs, Distribution draw) {
  return {op_type, inputs, inputs, [inputs, draw](Node& node) -> Built {
            TENON_ASSIGN_OR_RETURN(const DType dtype,
                                   DTypeOr(node, inputs > 0 ? node[0].dtype() : kFloat32));
            if (!dtype.is_float()) return InputError("its dtype must be a floating-point one");
            if (inputs > 0) return draw(node, dtype, node[0].shape());
            const std::optional<Ints> shape = node.Find<Ints>("shape");
            if (!shape) return InputError("it needs a shape");
            TENON_RETURN_IF_ERROR(Validate({dtype, *shape}));
            return draw(node, dtype, Extents(shape->begin(), shape->end()));
          }};
}

Built Bernoulli(Node& node) {
  TENON_ASSIGN_OR_RETURN(const DType dtype, DTypeOr(node, node[0].dtype()));
  const Value chance = node[0].Promote();
  return (Uniform(node, chance.dtype(), chance.shape()) < chance).Cast(dtype);
}

// Its input is the logarithms of the classes' weights. A sample is a place along their running sum.
Built Multinomial(Node& node) {
  TENON_ASSIGN_OR_RETURN(const DType dtype, DTypeOr(node, kInt32));
  const int64_t samples = node.Int("sample_size", 1);
  const Value x = node[0].Promote();
  if (x.rank() != 2) return InputError("its input must be a matrix");
  if (!dtype.is_integer()) return InputError("its dtype must be an integer one");
  TENON_RETURN_IF_ERROR(Validate({dtype, {samples}}));
  const Extent classes = x.extent(1);
  const Value sums = (x - x.Reduce("max", {1}, /*keeps_axes=*/true))
                         .Apply("exp")
                         .Require(classes, "it needs at least one class")
                         .Apply("cumsum", {}, {{"axis", 1}});
  const Value places =
      Uniform(node, x.dtype(), {x.extent(0), samples}) * sums.Part(1, classes - 1, 1);
  return Min(sums.Apply("search_sorted", {places}), classes - 1).Cast(dtype);
}

Built Dropout(Node& node) {
  // Before opset 12 it has no training_mode, and is for inference alone.
  for (const char* name : {"ratio", "seed", "is_test"}) node.Ignore(name);
  const Value x = node[0];
  const Value training = node.InputOr(2, kBool, 0).Reshape({});
  if (const std::optional<Tensor> mode = node.extents().ConstantOf(training.expr());
      mode && mode->GetInt(0) == 0)
    return Outputs({x, node.Scalar(kBool, 1).Broadcast(x.shape())});
  const DType dtype = Promoted(x.dtype());
  const Value ratio = Where(training, node.InputOr(1, dtype, 0.5).Reshape({}).Cast(dtype), 0);
  const Value is_kept = ratio <= Uniform(node, dtype, x.shape());
  return Outputs({Where(is_kept, x.Promote() * (1 / (1 - ratio)), 0).Cast(x.dtype()), is_kept});
}

}  // namespace

Converters RandomConverters() {
  return {
      Drawing("RandomNormal", 0, Normal),   Drawing("RandomNormalLike", 1, Normal),
      Drawing("RandomUniform", 0, InRange), Drawing("RandomUniformLike", 1, InRange),
      {"Bernoulli", 1, 1, Bernoulli},       {"Multinomial", 1, 1, Multinomial},
      {"Dropout", 1, 3, Dropout},
  };
}

}  // namespace tenon::onnx_import
