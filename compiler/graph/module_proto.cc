#include "compiler/graph/module_proto.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/status.h"
#include "base/tensor_proto.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/registry.h"
#include "tenon/v1/module.pb.h"

namespace tenon::graph {
namespace {

constexpr uint32_t kFormatVersion = 1;
constexpr int64_t kMaxEmbeddedWeightBytes = 1 << 20;

using Indices = google::protobuf::RepeatedField<uint32_t>;

absl::StatusOr<Attribute> DecodeAttribute(const v1::Attribute& proto) {
  switch (proto.value_case()) {
    case v1::Attribute::kInteger:
      return proto.integer();
    case v1::Attribute::kReal:
      return proto.real();
    case v1::Attribute::kFlag:
      return proto.flag();
    case v1::Attribute::kText:
      return proto.text();
    case v1::Attribute::kIntegers:
      return Ints(proto.integers().values().begin(), proto.integers().values().end());
    case v1::Attribute::VALUE_NOT_SET:
      break;
  }
  return InputError("an attribute has no value");
}

class Decoder {
 public:
  Decoder(const v1::Module& proto, const BlobFolder& blobs) : proto_(proto), blobs_(blobs) {}

  absl::StatusOr<Module> Run(const GivenInputs& given) {
    if (proto_.format_version() > kFormatVersion) {
      return Unsupported("the module has format version ", proto_.format_version(),
                         ", and this Tenon reads up to ", kFormatVersion);
    }
    TENON_RETURN_IF_ERROR(CheckGlobals());
    const auto main = std::ranges::find(proto_.globals(), "main", &v1::Global::name);
    if (main == proto_.globals().end()) return InputError("the module has no function \"main\"");
    TENON_RETURN_IF_ERROR(BindParameters(NodeAt(main->function()).function(), given));

    for (const v1::Node& node : proto_.nodes()) {
      absl::StatusOr<Expr> expr = DecodeNode(node);
      if (!expr.ok()) return Annotate(expr.status(), absl::StrCat("node ", nodes_.size()));
      nodes_.push_back(*std::move(expr));
    }
    Module module;
    for (const v1::Global& global : proto_.globals()) {
      module.functions[global.name()] = std::get<Function>(nodes_[global.function()]->payload);
    }
    return module;
  }

 private:
  // An empty node for an index out of range.
  const v1::Node& NodeAt(uint32_t index) const {
    return std::cmp_less(index, proto_.nodes_size()) ? proto_.nodes(static_cast<int>(index))
                                                     : v1::Node::default_instance();
  }

  absl::Status CheckGlobals() const {
    std::set<std::string> names;
    for (const v1::Global& global : proto_.globals()) {
      if (!names.insert(global.name()).second) {
        return InputError("the module has two functions named \"", global.name(), "\"");
      }
      if (!NodeAt(global.function()).has_function()) {
        return InputError("\"", global.name(), "\" names node ", global.function(),
                          ", which is no function");
      }
    }
    return absl::OkStatus();
  }

  absl::Status BindParameters(const v1::Function& main, const GivenInputs& given) {
    std::vector<DeclaredInput> declared;
    for (const uint32_t index : main.parameters()) {
      if (!NodeAt(index).has_variable()) {
        return InputError("a parameter of main is node ", index, ", which is no variable");
      }
      const v1::Variable& variable = NodeAt(index).variable();
      const v1::TensorType& type = variable.type().tensor();
      const absl::StatusOr<DType> dtype = ParseDType(type.dtype());
      if (!dtype.ok()) return Annotate(dtype.status(), absl::StrCat("node ", index));
      declared.push_back(
          {variable.name(), *dtype, Shape(type.shape().begin(), type.shape().end())});
    }
    TENON_ASSIGN_OR_RETURN(const std::vector<BoundInput> bound, BindInputs(declared, given));
    for (int i = 0; i < main.parameters_size(); ++i) {
      parameters_[main.parameters(i)] = MakeVariable(bound[i].name, bound[i].type);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Expr> DecodeNode(const v1::Node& node) {
    switch (node.kind_case()) {
      case v1::Node::kVariable: {
        if (parameters_.contains(nodes_.size())) return parameters_.at(nodes_.size());
        TENON_ASSIGN_OR_RETURN(TensorType type, FromProto(node.variable().type().tensor()));
        return MakeVariable(node.variable().name(), std::move(type));
      }
      case v1::Node::kConstant:
        return DecodeConstant(node.constant());
      case v1::Node::kCall:
        return DecodeCall(node.call(), node.origin());
      case v1::Node::kTuple: {
        TENON_ASSIGN_OR_RETURN(Exprs fields, Lookup(node.tuple().fields()));
        for (const Expr& field : fields) {
          if (field->type.kind != Type::Kind::kTensor) {
            return Unsupported("a tuple may hold only tensors");
          }
        }
        return MakeTuple(std::move(fields));
      }
      case v1::Node::kProjection: {
        TENON_ASSIGN_OR_RETURN(Expr tuple, Lookup(node.projection().tuple()));
        return MakeProjection(std::move(tuple), node.projection().field());
      }
      case v1::Node::kFunction:
        return DecodeFunction(node.function());
      case v1::Node::KIND_NOT_SET:
        break;
    }
    return InputError("it is of no kind that this Tenon knows");
  }

  absl::StatusOr<Expr> DecodeConstant(const v1::Tensor& constant) {
    TENON_ASSIGN_OR_RETURN(TensorType type, CheckedType(constant));
    if (!constant.has_blob()) return ImportConstant(std::move(type), constant.data(), blobs_);
    BlobId blob = FromProto(constant.blob());
    if (!blobs_.Contains(blob)) return InputError("its blob ", blob.digest, " was not uploaded");
    return MakeWeight(std::move(type), std::move(blob));
  }

  absl::StatusOr<Expr> DecodeCall(const v1::OperatorCall& call, const std::string& origin) {
    const Op* op = ops::Find(call.op());
    if (op == nullptr || op->internal)
      return Unsupported("there is no operator \"", call.op(), "\"");
    TENON_ASSIGN_OR_RETURN(Exprs arguments, Lookup(call.arguments()));
    Attributes attributes;
    for (const auto& [name, value] : call.attributes()) {
      TENON_ASSIGN_OR_RETURN(attributes[name], DecodeAttribute(value));
    }
    return MakeOpCall(*op, std::move(arguments), std::move(attributes), origin);
  }

  absl::StatusOr<Expr> DecodeFunction(const v1::Function& proto) {
    Function function{.output_names = {proto.output_names().begin(), proto.output_names().end()}};
    TENON_ASSIGN_OR_RETURN(function.parameters, Lookup(proto.parameters()));
    TENON_ASSIGN_OR_RETURN(function.body, Lookup(proto.body()));
    if (function.body->type.kind == Type::Kind::kFunction) {
      return Unsupported("a function may return only tensors");
    }
    const std::set<Expr> parameters(function.parameters.begin(), function.parameters.end());
    for (const Expr& parameter : parameters) {
      if (parameter->As<Variable>() == nullptr) return InputError("a parameter is no variable");
    }
    for (const Expr& node : PostOrder(function.body)) {
      if (const auto* variable = node->As<Variable>(); variable && !parameters.contains(node)) {
        return InputError("the function uses \"", variable->name, "\", which is not its parameter");
      }
    }
    const std::set<std::string> names(function.output_names.begin(), function.output_names.end());
    if (!names.empty() && (names.size() != function.output_names.size() ||
                           names.size() != Outputs(function).size())) {
      return InputError("the function has ", Outputs(function).size(),
                        " outputs, and needs as many different names, or none");
    }
    return MakeFunction(std::move(function));
  }

  absl::StatusOr<Expr> Lookup(uint32_t index) const {
    if (index >= nodes_.size())
      return InputError("it refers to node ", index, ", not to an earlier one");
    return nodes_[index];
  }

  absl::StatusOr<Exprs> Lookup(const Indices& indices) const {
    Exprs exprs;
    for (const uint32_t index : indices) {
      TENON_ASSIGN_OR_RETURN(exprs.emplace_back(), Lookup(index));
    }
    return exprs;
  }

  const v1::Module& proto_;
  const BlobFolder& blobs_;
  std::unordered_map<size_t, Expr> parameters_;  // Main's, by node index.
  Exprs nodes_;
};

struct AttributeEncoder {
  void operator()(int64_t value) const { proto.set_integer(value); }
  void operator()(double value) const { proto.set_real(value); }
  void operator()(bool value) const { proto.set_flag(value); }
  void operator()(const std::string& value) const { proto.set_text(value); }
  void operator()(const Ints& values) const {
    proto.mutable_integers()->mutable_values()->Assign(values.begin(), values.end());
  }

  v1::Attribute& proto;
};

class Encoder {
 public:
  explicit Encoder(const BlobFolder& blobs) : blobs_(blobs) {}

  absl::StatusOr<v1::Module> Run(const Module& module) {
    proto_.set_format_version(kFormatVersion);
    for (const auto& [name, function] : module.functions) {
      for (const Expr& node : function.parameters) TENON_RETURN_IF_ERROR(Add(node));
      for (const Expr& node : PostOrder(function.body)) TENON_RETURN_IF_ERROR(Add(node));
      v1::Global& global = *proto_.add_globals();
      global.set_name(name);
      global.set_function(proto_.nodes_size());
      v1::Function& encoded = *proto_.add_nodes()->mutable_function();
      *encoded.mutable_parameters() = IndicesOf(function.parameters);
      encoded.set_body(indices_.at(function.body.get()));
      encoded.mutable_output_names()->Assign(function.output_names.begin(),
                                             function.output_names.end());
    }
    return std::move(proto_);
  }

 private:
  absl::Status Add(const Expr& expr) {
    if (!indices_.emplace(expr.get(), proto_.nodes_size()).second) return absl::OkStatus();
    v1::Node& node = *proto_.add_nodes();
    node.set_origin(expr->origin);
    if (const auto* variable = expr->As<Variable>()) {
      node.mutable_variable()->set_name(variable->name);
      *node.mutable_variable()->mutable_type()->mutable_tensor() = ToProto(expr->type.tensor);
    } else if (const auto* literal = expr->As<Literal>()) {
      *node.mutable_constant() = ToProto(literal->value);
    } else if (const auto* weight = expr->As<Weight>()) {
      *node.mutable_constant()->mutable_type() = ToProto(expr->type.tensor);
      *node.mutable_constant()->mutable_blob() = ToProto(weight->blob);
      if (weight->blob.size <= kMaxEmbeddedWeightBytes) {
        TENON_ASSIGN_OR_RETURN(const MappedFile file, blobs_.Read(weight->blob));
        node.mutable_constant()->set_data(file.bytes());
      }
    } else if (const auto* call = expr->As<OpCall>()) {
      node.mutable_call()->set_op(call->op->name);
      *node.mutable_call()->mutable_arguments() = IndicesOf(expr->operands);
      for (const auto& [name, value] : call->attributes) {
        std::visit(AttributeEncoder{(*node.mutable_call()->mutable_attributes())[name]}, value);
      }
    } else if (const auto* projection = expr->As<Projection>()) {
      node.mutable_projection()->set_tuple(indices_.at(expr->operands[0].get()));
      node.mutable_projection()->set_field(projection->field);
    } else if (expr->As<Tuple>() != nullptr) {
      *node.mutable_tuple()->mutable_fields() = IndicesOf(expr->operands);
    } else {
      return Unsupported("the module format has no calls of functions");
    }
    return absl::OkStatus();
  }

  Indices IndicesOf(const Exprs& exprs) const {
    Indices indices;
    for (const Expr& expr : exprs) indices.Add(indices_.at(expr.get()));
    return indices;
  }

  const BlobFolder& blobs_;
  v1::Module proto_;
  std::unordered_map<const Node*, uint32_t> indices_;
};

}  // namespace

absl::StatusOr<Module> DecodeModule(const v1::Module& proto, const GivenInputs& given,
                                    const BlobFolder& blobs) {
  return Decoder(proto, blobs).Run(given);
}

absl::StatusOr<v1::Module> EncodeModule(const Module& module, const BlobFolder& blobs) {
  return Encoder(blobs).Run(module);
}

}  // namespace tenon::graph
