#include "compiler/onnx/coded_operators.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/formats/onnx_tensor.h"
#include "base/status.h"
#include "compiler/onnx/coded.h"
#include "compiler/onnx/layers.h"
#include "compiler/onnx/quantization.h"

namespace tenon::onnx_import {
namespace {

using graph::Exprs;

constexpr int64_t kFirstOpset = 19;

absl::Status Refuse(std::string_view what, DType dtype) {
  return Unsupported(what, " is ", dtype, ", which is only for storage; convert it first, with ",
                     "Cast or DequantizeLinear");
}

// Refuses whatever is still coded.
Built Plainly(const Converter& converter, Node& node) {
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (IsCoded(node.input(i)))
      return Refuse(absl::StrCat("its input ", i), node.input(i)->dtype());
  }
  for (const auto& [name, attribute] : node.attributes()) {
    if (const Expr* tensor = std::get_if<Expr>(&attribute); tensor != nullptr && IsCoded(*tensor))
      return Refuse(absl::StrCat("its ", name), (*tensor)->dtype());
  }
  return converter.convert(node);
}

// For a converter that reads no element, or that knows labels itself.
Built AsTheyAre(const Converter& converter, Node& node) { return converter.convert(node); }

Exprs OutputsIn(const Expr& result) {
  return result->Is<graph::Tuple>() ? result->operands : Exprs{result};
}

void DecodeInputs(Node& node) {
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (IsCoded(node.input(i))) node.SetInput(i, Decoded(node[i]).expr());
  }
}

Built OnNumbers(const Converter& converter, Node& node) {
  DecodeInputs(node);
  return Plainly(converter, node);
}

// For an operator that moves the elements of its inputs from `kFirst` to `kLast`, in steps of
// `kStep`.
template <size_t kFirst, size_t kLast = kFirst, size_t kStep = 1>
Built OnCodes(const Converter& converter, Node& node) {
  if (!IsCoded(node.input(kFirst))) return Plainly(converter, node);
  const DType dtype = node.input(kFirst)->dtype();
  if (node.opset() < kFirstOpset) return InputError("its opset has no ", dtype);
  for (size_t i = kFirst; i <= kLast && i < node.inputs().size(); i += kStep) {
    if (!node.HasInput(i)) continue;
    if (node[i].dtype() != dtype)
      return InputError("its input ", i, " must be ", dtype, ", and is ", node[i].dtype());
    node.SetInput(i, CodesOf(node[i]).expr());
  }
  TENON_ASSIGN_OR_RETURN(const Expr result, Plainly(converter, node));
  Exprs outputs = OutputsIn(result);
  for (Expr& output : outputs) output = Coded(output, dtype);
  return graph::MakeTuple(std::move(outputs));
}

Built Gather(const Converter& converter, Node& node) {
  if (IsCoded(node.input(1))) return Plainly(converter, node);
  return Gathered(node[0], node.Int("axis", 0), node[1]);
}

Built ConstantOfShape(const Converter& converter, Node& node) {
  const Expr value = node.Find<Expr>("value").value_or(nullptr);
  if (!IsCoded(value)) return Plainly(converter, node);
  node.attributes()["value"] = CodesOf(node.Keep(value)).expr();
  return Coded(node.Keep(Plainly(converter, node)), value->dtype());
}

// Subgraphs see labels, and the branch or the loop around them sees codes. The inputs and outputs
// of a subgraph are the last ones of its node.
Built AroundSubgraphs(const Converter& converter, Node& node, int64_t first_state, int64_t states) {
  const Exprs inputs = node.inputs();
  // By the place of an output: its dtype if that is coded, and otherwise uint8.
  std::map<int64_t, DType> labels;
  const auto note = [&](int64_t place, const Expr& value) {
    const DType dtype = IsCoded(value) ? value->dtype() : kUInt8;
    const DType known = labels.try_emplace(place, dtype).first->second;
    if (known == dtype && (place >= 0 || !dtype.is_coded())) return absl::OkStatus();
    return InputError("a value that it passes is ", dtype.is_coded() ? dtype : known,
                      " in one place, and must be of another type in another");
  };
  for (int64_t i = first_state; i < std::ssize(inputs); ++i) {
    if (i - first_state < states) TENON_RETURN_IF_ERROR(note(i - first_state, inputs[i]));
    if (IsCoded(inputs[i])) node.SetInput(i, CodesOf(node[i]).expr());
  }
  for (auto& [name, attribute] : node.attributes()) {
    auto* graph = std::get_if<Subgraph>(&attribute);
    if (graph == nullptr) continue;
    graph->call = [&, call = std::move(graph->call)](Exprs arguments) -> absl::StatusOr<Exprs> {
      for (size_t back = 1; back <= std::min(arguments.size(), inputs.size()); ++back) {
        const Expr& input = inputs[inputs.size() - back];
        Expr& argument = arguments[arguments.size() - back];
        if (IsCoded(input)) argument = Coded(argument, input->dtype());
      }
      TENON_ASSIGN_OR_RETURN(Exprs results, call(arguments));
      int64_t place = node.output_count() - std::ssize(results);
      for (Expr& result : results) {
        TENON_RETURN_IF_ERROR(note(place++, result));
        if (IsCoded(result)) result = CodesOf(node.Keep(result)).expr();
      }
      return results;
    };
  }
  TENON_ASSIGN_OR_RETURN(const Expr result, Plainly(converter, node));
  TENON_RETURN_IF_ERROR(node.status());
  Exprs outputs = OutputsIn(result);
  for (const auto& [place, dtype] : labels) {
    if (dtype.is_coded()) outputs.at(place) = Coded(outputs.at(place), dtype);
  }
  return graph::MakeTuple(std::move(outputs));
}

absl::StatusOr<DType> DTypeIn(Node& node, std::string_view attribute) {
  return AnyDTypeFromOnnx(static_cast<int32_t>(node.Int(attribute, 0)));
}

Built Cast(const Converter& /*converter*/, Node& node) {
  const Rounding rounding = {node.Flag("saturate", true),
                             node.Choice("round_mode", {"up", "down", "nearest"})};
  TENON_ASSIGN_OR_RETURN(const DType dtype,
                         node.HasInput(1) ? node[1].dtype() : DTypeIn(node, "to"));
  const Value x = Decoded(node[0]);
  return dtype.is_coded() ? Encoded(x, dtype, rounding) : x.Cast(dtype);
}

Built BitCast(Node& node) {
  const Value x = node[0];
  TENON_ASSIGN_OR_RETURN(const DType dtype, DTypeIn(node, "to"));
  if (dtype == x.dtype()) return x;
  if (dtype.bits != x.dtype().bits)
    return InputError("it needs types of one width, and has ", x.dtype(), " and ", dtype);
  Value bits = CodesOf(x);
  if (bits.dtype().is_float())
    bits = bits.Apply("float_to_bits", {}, {{"format", x.dtype().name()}});
  if (dtype.is_coded()) return Coded(bits.Cast(kUInt8), dtype);
  if (!dtype.is_float()) return bits.Cast(dtype);
  return bits.Cast({DType::Kind::kUInt, dtype.bits})
      .Apply("float_from_bits", {}, {{"format", dtype.name()}});
}

Built Dropout(const Converter& converter, Node& node) {
  const DType dtype = node[0].dtype();
  TENON_ASSIGN_OR_RETURN(const Expr result, OnNumbers(converter, node));
  Exprs outputs = OutputsIn(result);
  if (dtype.is_coded())
    outputs[0] = Encoded(node.Keep(outputs[0]), dtype, {.saturates = false}).expr();
  return graph::MakeTuple(std::move(outputs));
}

absl::Status CheckZeroPoint(Node& node, size_t index, DType dtype) {
  if (!node.HasInput(index) || node[index].dtype() == dtype) return absl::OkStatus();
  return InputError("its zero point must be ", dtype, ", and is ", node[index].dtype());
}

// A zero point of 0 leaves -0 as it is.
Value Shifted(const Value& quotient, const Value& zero) { return quotient - (0 - zero); }

// `bytes`, which are int8 or uint8, as the nearest numbers of a coded integer type.
Value Clamped(const Value& bytes, DType dtype) {
  const int count = 1 << dtype.bits;
  const int least = dtype.is_signed() ? -count / 2 : 0;
  return Encoded(Min(Max(bytes, least), least + count - 1), dtype);
}

Built QuantizeToFloat(Node& node, DType dtype) {
  TENON_ASSIGN_OR_RETURN(
      const DType precision,
      DTypeOr(node, "precision", node[1].dtype().is_float() ? node[1].dtype() : kFloat32));
  const Value x = node[0].Cast(precision);
  // The cast has a kernel and the reference round the quotient as the model does.
  Value quotient = (x / Spread(node, node[1].Cast(precision), x))
                       .Apply("cast", {}, {{"dtype", precision.name()}})
                       .Promote();
  if (node.HasInput(2))
    quotient = Shifted(quotient, Spread(node, node[2].Cast(quotient.dtype()), x));
  return Encoded(quotient, dtype, {.saturates = node.Flag("saturate", true)});
}

Built QuantizeLinear(const Converter& converter, Node& node) {
  if (IsCoded(node.input(0))) return Plainly(converter, node);
  DType dtype = node.HasInput(2) ? node[2].dtype() : kUInt8;
  if (node.Int("output_dtype", 0) != 0) {
    TENON_ASSIGN_OR_RETURN(dtype, DTypeIn(node, "output_dtype"));
  }
  TENON_RETURN_IF_ERROR(CheckZeroPoint(node, 2, dtype));
  if (dtype == kFloat8E8M0Fnu) return InputError("it cannot give ", dtype, ", which is for scales");
  DecodeInputs(node);
  if (!dtype.is_coded()) return Plainly(converter, node);
  if (dtype.is_float()) return QuantizeToFloat(node, dtype);
  node.attributes()["output_dtype"] = int64_t{DTypeToOnnx(dtype.is_signed() ? kInt8 : kUInt8)};
  return Clamped(node.Keep(Plainly(converter, node)), dtype);
}

Built DequantizeLinear(const Converter& /*converter*/, Node& node) {
  TENON_RETURN_IF_ERROR(CheckZeroPoint(node, 2, node[0].dtype()));
  const bool is_float = IsCoded(node.input(0)) && node[0].dtype().is_float();
  const int64_t bits = node[0].dtype().bits;
  DecodeInputs(node);
  if (!is_float) return DequantizeIntegers(node, bits);
  TENON_ASSIGN_OR_RETURN(const DType dtype, DTypeOr(node, "output_dtype", node[1].dtype()));
  const Value x = node.HasInput(2) ? node[0] - Spread(node, node[2], node[0]) : node[0];
  return (x * Spread(node, node[1].Cast(kFloat32), x)).Cast(dtype);
}

// Its operands and its result may each be 8-bit floats or integers.
Built QLinearMatMul(const Converter& /*converter*/, Node& node) {
  const DType dtype = node[7].dtype();
  TENON_RETURN_IF_ERROR(CheckZeroPoint(node, 2, node[0].dtype()));
  TENON_RETURN_IF_ERROR(CheckZeroPoint(node, 5, node[3].dtype()));
  for (const Expr& input : node.inputs()) {
    if (IsCoded(input) && (input->dtype().bits < 8 || input->dtype() == kFloat8E8M0Fnu))
      return Refuse("an input", input->dtype());
  }
  const auto real = [&](size_t index) { return Decoded(node[index]).Cast(kFloat32); };
  const auto for_rows = [&](size_t index) { return Along(real(index), 1); };
  const Value quotient = MatMul(real(0) - for_rows(2), real(3) - Along(real(5), 0)) *
                         (for_rows(1) * Along(real(4), 0) / for_rows(6));
  if (dtype.is_coded()) return Encoded(Shifted(quotient, for_rows(7)), dtype);
  return Quantized(quotient, Along(node[7], 1));
}

using Rule = Built (*)(const Converter&, Node&);

constexpr std::pair<std::string_view, Rule> kRules[] = {
    {"BitCast", AsTheyAre},
    {"Constant", AsTheyAre},
    {"Identity", AsTheyAre},
    {"Optional", AsTheyAre},
    {"OptionalGetElement", AsTheyAre},
    {"OptionalHasElement", AsTheyAre},
    {"Shape", AsTheyAre},
    {"Size", AsTheyAre},

    {"ConstantOfShape", ConstantOfShape},
    {"Gather", Gather},
    {"GatherBlockQuantized", AsTheyAre},
    {"Concat", OnCodes<0, SIZE_MAX>},
    {"Expand", OnCodes<0>},
    {"Flatten", OnCodes<0>},
    {"GatherElements", OnCodes<0>},
    {"GatherND", OnCodes<0>},
    {"Pad", OnCodes<0, 2, 2>},
    {"Reshape", OnCodes<0>},
    {"Slice", OnCodes<0>},
    {"Split", OnCodes<0>},
    {"Squeeze", OnCodes<0>},
    {"TensorScatter", OnCodes<0, 1>},
    {"Tile", OnCodes<0>},
    {"Transpose", OnCodes<0>},
    {"Unsqueeze", OnCodes<0>},
    {"Where", OnCodes<1, 2>},

    {"Cast", Cast},
    {"CastLike", Cast},
    {"DequantizeLinear", DequantizeLinear},
    {"Dropout", Dropout},
    {"IsInf", OnNumbers},
    {"IsNaN", OnNumbers},
    {"QLinearMatMul", QLinearMatMul},
    {"QuantizeLinear", QuantizeLinear},
};

bool HasCodes(Node& node) {
  return std::ranges::any_of(node.inputs(), IsCoded) ||
         std::ranges::any_of(node.attributes(), [](const auto& entry) {
           const auto& [name, attribute] = entry;
           if (const Expr* tensor = std::get_if<Expr>(&attribute)) return IsCoded(*tensor);
           const int64_t* code = std::get_if<int64_t>(&attribute);
           return code != nullptr && (name == "to" || name == "output_dtype") &&
                  AnyDTypeFromOnnx(static_cast<int32_t>(*code)).value_or(kUInt8).is_coded();
         });
}

}  // namespace

Built ConvertWithCodes(const Converter& converter, Node& node) {
  const int64_t inputs = std::ssize(node.inputs());
  if (converter.op_type == "If") return AroundSubgraphs(converter, node, 1, 0);
  if (converter.op_type == "Loop") return AroundSubgraphs(converter, node, 2, inputs - 2);
  if (converter.op_type == "Scan") {
    const int64_t first = node.opset() < 9 ? 1 : 0;
    const int64_t scanned = std::max<int64_t>(node.Int("num_scan_inputs", 0), 0);
    return AroundSubgraphs(converter, node, first, std::max(inputs - first, scanned) - scanned);
  }
  if (!HasCodes(node)) return converter.convert(node);
  const auto* rule =
      std::ranges::find(kRules, converter.op_type, &std::pair<std::string_view, Rule>::first);
  return rule == std::end(kRules) ? Plainly(converter, node) : rule->second(converter, node);
}

Converters CodedConverters() { return {{"BitCast", 1, 1, BitCast}}; }

}  // namespace tenon::onnx_import
