#include "compiler/onnx/import.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <variant>

#include "absl/strings/strip.h"
#include "base/coded/types.h"
#include "base/formats/onnx_file.h"
#include "base/formats/onnx_tensor.h"
#include "base/status.h"
#include "compiler/onnx/cases.h"
#include "compiler/onnx/coded.h"
#include "compiler/onnx/coded_operators.h"
#include "compiler/onnx/flow.h"
#include "compiler/onnx/functions.h"
#include "compiler/onnx/node.h"
#include "compiler/onnx/packed_sequence.h"
#include "compiler/onnx/ports.h"
#include "compiler/onnx/refusals.h"
#include "compiler/onnx/sort_nodes.h"
#include "compiler/onnx/source_nodes.h"
#include "compiler/onnx/survey.h"
#include "compiler/onnx/weights.h"
#include "onnx/onnx_pb.h"

namespace tenon::onnx_import {
namespace {

using graph::Exprs;
using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

// Of subgraphs and functions. It also ends a function that calls itself.
constexpr int kMaxDepth = 48;
// Functions and unrolled loops multiply a file's nodes.
constexpr int64_t kMaxNodes = 5'000'000;

// The names of a graph or of a function's body.
struct Scope {
  Scope* parent = nullptr;  // A subgraph sees its names.
  int64_t opset = 0;
  int depth = 0;
  // A node's origin is this and its name; or, within a standard function, this alone.
  std::string prefix;
  bool is_standard_function = false;
  bool is_in_function = false;
  bool is_in_loop = false;
  bool is_listed = false;  // Whether its nodes go in Imported::nodes.
  std::unordered_map<std::string,
                     std::variant<const onnx::TensorProto*, const onnx::SparseTensorProto*>>
      initializers;
  std::unordered_map<std::string, Expr> values;  // Null for an input that a call leaves out.
  std::unordered_set<std::string> blocked;       // The outputs of nodes that were refused.
};

absl::Status CheckInputs(const Converter& converter, const Exprs& inputs) {
  const bool variadic = converter.max_inputs == Converter::kAnyCount;
  const int64_t present = std::ranges::find(inputs, nullptr) - inputs.begin();
  if (present < converter.required_inputs ||
      std::ssize(inputs) > (variadic ? present : converter.max_inputs)) {
    return InputError("it has too few inputs, or too many");
  }
  for (const Expr& input : inputs) {
    if (input == nullptr || converter.takes == Converter::Takes::kAnything) continue;
    if (!input->type.is_tensor())
      return InputError("it takes tensors, and is given ", Describe(input));
  }
  return absl::OkStatus();
}

class Importer {
 public:
  Importer(const onnx::ModelProto& model, WeightFiles& files, const BlobFolder& blobs)
      : model_(model), files_(files), blobs_(blobs), extents_(blobs) {}

  absl::StatusOr<graph::Imported> Run(int64_t opset, const graph::GivenInputs& given,
                                      Variants variants) {
    opset_ = opset;
    TENON_ASSIGN_OR_RETURN(const auto declared, DeclareInputs(model_.graph()));
    TENON_ASSIGN_OR_RETURN(const auto bound, BindInputs(declared, given));
    graph::Function main;
    TENON_ASSIGN_OR_RETURN(main.output_names, OutputNames(model_.graph()));
    Exprs parameters = DefineInputs(bound);
    constants_ = ImportLargeWeights(model_.graph(), files_, blobs_);
    const absl::StatusOr<Values> converted = ConvertVariants(bound, parameters, variants);
    if (!converted.ok()) return NoteUnequalDimensions(converted.status(), declared, bound);

    const Exprs outputs = ExprsOf(*converted);
    module_.functions["main"] = graph::MakeFunction(
        std::move(parameters), outputs.size() == 1 ? outputs[0] : graph::MakeTuple(outputs),
        std::move(main));
    graph::Imported imported{std::move(module_), extents_.constants().bound_values()};
    for (const graph::BoundInput& input : bound) {
      imported.dimensions[input.name] = input.dimensions;
      if (input.type.dtype.is_coded()) imported.coded_inputs[input.name] = input.type.dtype;
    }
    imported.coded_outputs = std::move(coded_outputs_);
    if (conversions_ == 1) imported.nodes = std::move(nodes_);
    return imported;
  }

 private:
  // Each open axis has a symbol of its own, since a dimension's name is only a hint.
  Exprs DefineInputs(const std::vector<graph::BoundInput>& bound) {
    Exprs parameters;
    for (const graph::BoundInput& input : bound) {
      Extents shape;
      for (const int64_t extent : input.type.shape) {
        shape.push_back(extent == kOpenExtent ? Extent::Symbol(input.TypicalExtent(shape.size()))
                                              : extent);
      }
      const TensorType type = TypeOfCodes(input.type);
      const Expr& parameter = parameters.emplace_back(
          MakeNode(graph::Variable{input.name}, {}, graph::Type::Of(type.dtype, shape)));
      extents_.Define(parameter, /*is_input=*/true);
      extents_.constants().AddInput(
          parameter, input.value ? Tensor(type, std::string(input.value->bytes())) : input.value);
    }
    return parameters;
  }

  // The model is first converted on the assumption that axes of one name are equal, and that open
  // extents which meet do not broadcast. Where that fails at a call, a general variant runs.
  absl::StatusOr<Values> ConvertVariants(const std::vector<graph::BoundInput>& bound,
                                         const Exprs& parameters, Variants variants) {
    const auto convert = [&]() -> Cases::Conversion {
      const OpenExtents::Scope variant(extents_);
      const absl::StatusOr<Values> outputs = ConvertMain(bound, parameters);
      if (!outputs.ok()) return {outputs.status()};
      return {OutputTensors(model_.graph(), *outputs), HaveDeclaredRanks(model_.graph(), *outputs)};
    };
    TENON_ASSIGN_OR_RETURN(Values fast, cases_.ConvertAll(convert));
    const Extent holds = extents_.StopAssuming();
    if (holds == 1 || variants == Variants::kFastOnly) return fast;
    absl::StatusOr<Values> outputs = cases_.ConvertAll(convert);
    if (outputs.ok())
      outputs = Choose(composer_.Integer(holds).Cast(kBool), fast, *outputs, /*time=*/0);
    if (outputs.ok()) return outputs;
    return Guarded(fast, holds, "the model must be compiled for these sizes, as with --shape");
  }

  absl::StatusOr<Values> ConvertMain(const std::vector<graph::BoundInput>& bound,
                                     const Exprs& parameters) {
    NamedValues inputs;
    std::map<std::string, Extent> named;
    for (size_t i = 0; i < bound.size(); ++i) {
      Composer composer({.name = bound[i].name}, module_, extents_);
      Value input = composer.Keep(parameters[i]);
      for (int64_t axis = 0; axis < std::ssize(bound[i].dimensions); ++axis) {
        const std::string& name = bound[i].dimensions[axis].name;
        if (name.empty() || name == "?" || !input.extent(axis).is_open()) continue;
        const Extent& first = named.try_emplace(name, input.extent(axis)).first->second;
        if (composer.AssumesEqual(first, input.extent(axis))) input = input.WithExtent(axis, first);
      }
      if (const DType dtype = bound[i].type.dtype; dtype.is_coded()) {
        // The bits of a byte above its element may be anything.
        input = dtype.bits < 8 ? Coded(LowBits(input, dtype.bits), dtype) : Coded(input, dtype);
      }
      TENON_RETURN_IF_ERROR(composer.status());
      inputs.emplace(bound[i].name, composer_.Keep(input.expr()));
    }
    TENON_RETURN_IF_ERROR(GatherSequences(model_.graph(), inputs));
    Scope scope{.opset = opset_, .is_listed = ++conversions_ == 1};
    for (const auto& [name, input] : inputs) scope.values[name] = input.expr();
    TENON_ASSIGN_OR_RETURN(const Exprs results, ConvertGraph(model_.graph(), scope));
    Values outputs;
    for (const Expr& result : results) {
      const std::string& name = model_.graph().output(static_cast<int>(outputs.size())).name();
      if (IsCoded(result)) coded_outputs_[name] = result->dtype();
      outputs.push_back(CodesOf(composer_.Keep(result)));
    }
    return outputs;
  }

  absl::StatusOr<Exprs> ConvertGraph(const onnx::GraphProto& graph, Scope& scope) {
    for (const onnx::TensorProto& initializer : graph.initializer())
      scope.initializers[initializer.name()] = &initializer;
    for (const onnx::SparseTensorProto& initializer : graph.sparse_initializer())
      scope.initializers[initializer.values().name()] = &initializer;
    TENON_RETURN_IF_ERROR(ConvertNodes(graph.node(), scope));
    Exprs outputs;
    for (const onnx::ValueInfoProto& output : graph.output()) {
      TENON_ASSIGN_OR_RETURN(outputs.emplace_back(), Lookup(output.name(), scope));
      if (outputs.back() == nullptr)
        return InputError("\"", output.name(), "\" is left out, and is an output");
    }
    return outputs;
  }

  // It goes on after a node that is not supported, and leaves out what depends on that.
  absl::Status ConvertNodes(const Nodes& nodes, Scope& scope) {
    if (scope.depth > kMaxDepth)
      return InputError("its subgraphs and functions nest deeper than ", kMaxDepth);
    Refusals refusals;
    for (const onnx::NodeProto& node : nodes) {
      if (++node_count_ > kMaxNodes)
        return InputError("the model expands to more than ", kMaxNodes, " nodes");
      const std::string origin =
          scope.is_standard_function ? scope.prefix : scope.prefix + OriginOf(node);
      const absl::Status status = Convert(node, origin, scope);
      if (status.ok()) continue;
      // An error from a type rule starts with the origin already.
      const std::string_view message = absl::StripPrefix(status.message(), origin + ": ");
      const std::string place = scope.is_standard_function ? " in its definition"
                                                           : absl::StrCat(" node \"", origin, "\"");
      absl::Status placed(status.code(), absl::StrCat(node.op_type(), place, ": ", message));
      if (NeedsInputs(status)) placed = ForWantOfInputs(placed);
      if (!IsRefusal(status))
        return absl::IsUnimplemented(refusals.ToStatus()) ? refusals.ToStatus() : placed;
      refusals.Add(placed, absl::StrCat(node.op_type(), ": ", message));
      scope.blocked.insert(node.output().begin(), node.output().end());
    }
    return refusals.ToStatus();
  }

  absl::Status Convert(const onnx::NodeProto& proto, const std::string& origin, Scope& scope) {
    Exprs inputs;
    for (const std::string& name : proto.input()) {
      TENON_ASSIGN_OR_RETURN(inputs.emplace_back(),
                             name.empty() ? Built(nullptr) : Lookup(name, scope));
    }
    const onnx::FunctionProto* local =
        scope.is_standard_function ? nullptr : FindLocalFunction(model_, proto);
    // The survey has listed it.
    if (local == nullptr && !scope.is_standard_function && !IsSupported(proto, scope.opset))
      return Blocked();
    const Converter* converter = FindConverter(proto.domain(), proto.op_type());
    TENON_ASSIGN_OR_RETURN(const Exprs outputs,
                           local != nullptr ? InlineLocal(*local, proto, inputs, origin, scope)
                           : converter != nullptr ? Apply(*converter, proto, inputs, origin, scope)
                                                  : InlineStandard(proto, inputs, origin, scope));
    Exprs settled(proto.output_size());
    for (int i = 0; i < proto.output_size(); ++i) {
      if (proto.output(i).empty()) continue;
      if (i >= std::ssize(outputs) || outputs[i] == nullptr)
        return Unsupported("its output ", i, " is not supported");
      scope.values[proto.output(i)] = settled[i] = Settled(outputs[i]);
    }
    if (scope.is_listed) List(DescribeNode(proto, origin, scope.prefix, inputs, settled));
    return absl::OkStatus();
  }

  // The label of a coded tensor must not outlast the import.
  void List(graph::SourceNode node) {
    const auto unlabel = [&](Expr& value) {
      if (IsCoded(value)) value = CodesOf(composer_.Keep(value)).expr();
    };
    std::ranges::for_each(node.inputs, unlabel);
    for (graph::SourceTensor& output : node.outputs) unlabel(output.value);
    nodes_.push_back(std::move(node));
  }

  // A part of an open shape may be a constant, and converters look for those as literals.
  Expr Settled(const Expr& output) {
    extents_.Define(output);
    if (!extents_.has_symbols() || !output->Is<graph::OpCall>() ||
        !SmallTensors::IsSmall(*output) || (output->dtype().is_float() && output->rank() > 0))
      return output;
    const std::optional<Tensor> constant = extents_.ConstantOf(output);
    return constant ? graph::MakeLiteral(*constant) : output;
  }

  absl::StatusOr<Exprs> Apply(const Converter& converter, const onnx::NodeProto& proto,
                              Exprs inputs, const std::string& origin, Scope& scope) {
    TENON_RETURN_IF_ERROR(CheckInputs(converter, inputs));
    std::map<std::string, Node::Attribute, std::less<>> attributes;
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      TENON_ASSIGN_OR_RETURN(attributes[attribute.name()], ImportAttribute(attribute, scope));
    }
    Node node(origin, module_, extents_, cases_, scope.opset, std::move(inputs),
              proto.output_size(), std::move(attributes));
    const Built result = ConvertWithCodes(converter, node);
    TENON_RETURN_IF_ERROR(node.status());
    TENON_RETURN_IF_ERROR(result.status());
    TENON_RETURN_IF_ERROR(node.CheckAllRead());
    return (*result)->Is<graph::Tuple>() ? (*result)->operands : Exprs{*result};
  }

  absl::StatusOr<Exprs> InlineLocal(const onnx::FunctionProto& function,
                                    const onnx::NodeProto& call, const Exprs& inputs,
                                    const std::string& origin, const Scope& caller) {
    return Inline(function, call, inputs,
                  {.opset = OpsetOf(function, caller.opset),
                   .depth = caller.depth + 1,
                   .prefix = origin + "/",
                   .is_in_loop = caller.is_in_loop,
                   .is_listed = caller.is_listed});
  }

  // To the model it is one operator, so its body computes halves in float32.
  absl::StatusOr<Exprs> InlineStandard(const onnx::NodeProto& call, const Exprs& inputs,
                                       const std::string& origin, const Scope& caller) {
    if (!HasStandardFunction(call, caller.opset)) return Unsupported("it is not supported");
    const ops::Builder build({.name = origin});
    Exprs wide = inputs;
    for (Expr& input : wide) {
      if (!IsHalfTensor(input)) continue;
      TENON_ASSIGN_OR_RETURN(input, build.Cast(input, kFloat32));
    }
    TENON_ASSIGN_OR_RETURN(const onnx::FunctionProto function,
                           StandardFunction(call, caller.opset, wide));
    TENON_ASSIGN_OR_RETURN(Exprs outputs, Inline(function, call, wide,
                                                 {.opset = OpsetOf(function, caller.opset),
                                                  .depth = caller.depth + 1,
                                                  .prefix = origin,
                                                  .is_standard_function = true}));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Expr like = InputWithTypeOfOutput(call, caller.opset, inputs, i);
      if (outputs[i] == nullptr || !outputs[i]->type.is_tensor() || !IsHalfTensor(like)) continue;
      TENON_ASSIGN_OR_RETURN(outputs[i], build.Cast(outputs[i], like->dtype()));
    }
    return outputs;
  }

  absl::StatusOr<Exprs> Inline(onnx::FunctionProto function, const onnx::NodeProto& call,
                               const Exprs& inputs, Scope scope) {
    scope.is_in_function = true;
    TENON_RETURN_IF_ERROR(BindAttributes(call, function));
    if (std::ssize(inputs) > function.input_size()) return InputError("it has too many inputs");
    for (int i = 0; i < function.input_size(); ++i)
      scope.values[function.input(i)] = i < std::ssize(inputs) ? inputs[i] : nullptr;
    TENON_RETURN_IF_ERROR(ConvertNodes(function.node(), scope));
    Exprs outputs;
    for (const std::string& name : function.output()) outputs.push_back(scope.values[name]);
    return outputs;
  }

  Subgraph ImportSubgraph(const onnx::GraphProto& graph, Scope& parent) {
    // Of ONNX's subgraphs, only branches have no inputs.
    const bool is_in_loop = parent.is_in_loop || graph.input_size() > 0;
    return {graph.input_size(), graph.output_size(), is_in_loop,
            [this, &graph, &parent, is_in_loop](const Exprs& inputs) {
              Scope scope{&parent,
                          parent.opset,
                          parent.depth + 1,
                          parent.prefix,
                          parent.is_standard_function,
                          parent.is_in_function,
                          is_in_loop};
              const OpenExtents::Scope inside(extents_);
              for (int i = 0; i < graph.input_size(); ++i)
                extents_.Define(scope.values[graph.input(i).name()] = inputs.at(i));
              return ConvertGraph(graph, scope);
            }};
  }

  // A graph may be converted many times, and all its copies share their weights. The body of a
  // function is itself a copy, whose addresses do not last.
  template <typename Proto>
  Built Constant(const Proto& proto, const Scope& scope) {
    if (scope.is_in_function) return ImportTensor(proto, files_, blobs_);
    Expr& known = constants_[&proto];
    if (known == nullptr) {
      TENON_ASSIGN_OR_RETURN(known, ImportTensor(proto, files_, blobs_));
    }
    return known;
  }

  // An initializer that nothing uses is never read.
  Built Lookup(const std::string& name, Scope& scope) {
    if (scope.blocked.contains(name)) return Blocked();
    if (const auto known = scope.values.find(name); known != scope.values.end())
      return known->second;
    if (const auto initializer = scope.initializers.find(name);
        initializer != scope.initializers.end()) {
      const auto read = [&](const auto* proto) { return Constant(*proto, scope); };
      return std::visit(read, initializer->second);
    }
    if (scope.parent != nullptr) return Lookup(name, *scope.parent);
    return InputError("\"", name, "\" is used, and no input, weight or node gives it");
  }

  absl::StatusOr<Node::Attribute> ImportAttribute(const onnx::AttributeProto& proto, Scope& scope) {
    switch (proto.type()) {
      case onnx::AttributeProto::INT:
        return proto.i();
      case onnx::AttributeProto::FLOAT:
        return double{proto.f()};
      case onnx::AttributeProto::STRING:
        return proto.s();
      case onnx::AttributeProto::INTS:
        return Ints(proto.ints().begin(), proto.ints().end());
      case onnx::AttributeProto::FLOATS:
        return std::vector<double>(proto.floats().begin(), proto.floats().end());
      case onnx::AttributeProto::STRINGS:
        return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      case onnx::AttributeProto::GRAPH:
        return ImportSubgraph(proto.g(), scope);
      case onnx::AttributeProto::TENSOR:
        return Constant(proto.t(), scope);
      case onnx::AttributeProto::SPARSE_TENSOR:
        return Constant(proto.sparse_tensor(), scope);
      default:
        return std::monostate();
    }
  }

  const onnx::ModelProto& model_;
  WeightFiles& files_;
  const BlobFolder& blobs_;
  OpenExtents extents_;
  int64_t opset_ = 0;
  std::unordered_map<const void*, Expr> constants_;  // By their place in the model.
  std::map<std::string, DType> coded_outputs_;
  graph::Module module_;
  Composer composer_{{}, module_, extents_};  // For what belongs to no node.
  Cases cases_{composer_};
  int64_t node_count_ = 0;
  int conversions_ = 0;
  std::vector<graph::SourceNode> nodes_;
};

}  // namespace

absl::StatusOr<graph::Imported> Import(const Files& files, const graph::GivenInputs& given,
                                       const BlobFolder& blobs, Variants variants) {
  onnx::ModelProto model;
  TENON_ASSIGN_OR_RETURN(const MappedFile file, blobs.Read(files.model));
  TENON_ASSIGN_OR_RETURN(const RawWeights raw, ParseOnnxModel(file.bytes(), model));
  WeightFiles weights(files, raw, blobs);
  TENON_RETURN_IF_ERROR(SortNodes(model));
  TENON_ASSIGN_OR_RETURN(const Findings findings, Survey(model));
  absl::StatusOr<graph::Imported> imported =
      Importer(model, weights, blobs).Run(findings.opset, given, variants);
  if (findings.missing_operators.ok()) return imported;
  if (!absl::IsUnimplemented(imported.status())) return findings.missing_operators;
  return Unsupported(findings.missing_operators.message(), "\nbesides, ",
                     imported.status().message());
}

}  // namespace tenon::onnx_import
