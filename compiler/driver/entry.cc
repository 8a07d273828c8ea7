#include "compiler/driver/entry.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "base/formats/tensor_proto.h"
#include "base/status.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/planner/annotation.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon {
namespace {

using graph::Expr;
using graph::Type;

// The tensor that stands for a value outside the program. A storage is its bytes.
std::optional<TensorType> PortType(const Type& type) {
  if (type.is_tensor()) return type.tensor;
  if (type.kind != Type::Kind::kData || type.name != graph::kStorage) return std::nullopt;
  return TensorType{kUInt8, {kOpenExtent}};
}

absl::Status RefuseInput(const graph::Node& parameter) {
  const std::string& name = parameter.As<graph::Variable>()->name;
  return parameter.origin.Blame(
      parameter.type.is_known()
          ? InputError("a job can give @main only tensors, and %", name, " is ", parameter.type)
          : InputError("@main must state the type of %", name));
}

// The names of the globals that a function uses.
std::vector<std::string> GlobalsIn(const Expr& function) {
  std::vector<std::string> names;
  for (const Expr& node : PostOrder(function)) {
    if (const auto* global = node->As<graph::Global>()) names.push_back(global->name);
  }
  return names;
}

// For each tensor whose elements become indices, the least extent that they index.
std::unordered_map<const graph::Node*, int64_t> IndexLimits(const Expr& function) {
  std::unordered_map<const graph::Node*, int64_t> limits;
  const auto restrict_to = [&](const Expr& indices, int64_t limit) {
    int64_t& known = limits.emplace(indices.get(), limit).first->second;
    known = std::min(known, limit);
  };
  const graph::Exprs order = PostOrder(function);
  for (const Expr& call : std::views::reverse(order)) {
    if (limits.contains(call.get()) && planner::IsAnnotation(*call))
      restrict_to(call->operands[0], limits.at(call.get()));
    if (!call->Is<graph::OpCall>()) continue;
    const graph::Op& op = call->op();
    if (op.index_limit) restrict_to(call->operands[1], IndexLimit(call));
    if (limits.contains(call.get()) &&
        (op.fusion == graph::Fusion::kInjective || op.role == graph::Role::kConvert)) {
      const int64_t limit = limits.at(call.get());
      for (const Expr& moved : DataOperands(*call)) {
        restrict_to(moved, limit);
        if (op.index_limit) break;
      }
    }
  }
  return limits;
}

void Describe(const std::vector<graph::Dimension>& dimensions, v1::Port& port) {
  for (const auto& [name, range] : dimensions) {
    v1::Dimension& dimension = *port.add_dimensions();
    dimension.set_name(name);
    if (!range) continue;
    dimension.mutable_range()->set_least(range->least);
    dimension.mutable_range()->set_most(range->most);
  }
}

// Gives the ports that hold codes their own dtypes.
void NameCodes(const std::map<std::string, DType>& coded,
               google::protobuf::RepeatedPtrField<v1::Port>& ports) {
  for (v1::Port& port : ports) {
    const auto found = coded.find(port.name());
    if (found == coded.end()) continue;
    port.mutable_type()->set_dtype(found->second.name());
    if (port.has_bound_value()) *port.mutable_bound_value()->mutable_type() = port.type();
  }
}

// Each tensor of a result is an output. In a nested tuple, they are "name.0", "name.1" and so on.
absl::Status AddOutputs(const Type& type, const std::string& name, const graph::Node& main,
                        v1::Signature& signature) {
  if (type.is_tuple()) {
    for (size_t i = 0; i < type.parts.size(); ++i) {
      TENON_RETURN_IF_ERROR(AddOutputs(type.parts[i], absl::StrCat(name, ".", i), main, signature));
    }
    return absl::OkStatus();
  }
  const std::optional<TensorType> tensor = PortType(type);
  if (!tensor) {
    return main.origin.Blame(
        InputError("@main can return only tensors and tuples of them, and returns ", type));
  }
  v1::Port& port = *signature.add_outputs();
  port.set_name(name);
  *port.mutable_type() = ToProto(*tensor);
  port.set_device(main.device);
  return absl::OkStatus();
}

}  // namespace

std::set<std::string> ReachedFromEntry(const graph::Module& module) {
  std::set<std::string> reached;
  std::vector<std::string> pending = GlobalsIn(module.main());
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (!reached.insert(name).second || !module.functions.contains(name)) continue;
    std::ranges::move(GlobalsIn(module.functions.at(name)), std::back_inserter(pending));
  }
  return reached;
}

void DropUnreached(graph::Module& module) {
  const std::set<std::string> reached = ReachedFromEntry(module);
  std::erase_if(module.functions, [&](const auto& global) {
    return global.first != "main" && !reached.contains(global.first);
  });
}

absl::Status BindEntry(const graph::GivenInputs& given, graph::Module& module) {
  const Expr main = module.main();
  std::vector<graph::DeclaredInput> declared;
  for (const Expr& parameter : main->parameters()) {
    if (!parameter->Is<graph::Variable>()) return absl::OkStatus();  // InferTypes refuses it.
    const std::optional<TensorType> type = PortType(parameter->type);
    if (!type) {
      const bool is_unbound = parameter->type.is_known() && given.inputs.empty();
      return is_unbound ? absl::OkStatus() : RefuseInput(*parameter);
    }
    declared.push_back({.name = parameter->As<graph::Variable>()->name,
                        .dtype = type->dtype,
                        .shape = type->shape});
  }
  TENON_ASSIGN_OR_RETURN(const std::vector<graph::BoundInput> bound, BindInputs(declared, given));

  std::map<Expr, Expr> narrowed;
  for (size_t i = 0; i < bound.size(); ++i) {
    const Expr& parameter = main->operands[i];
    if (!parameter->type.is_tensor() || parameter->type.tensor == bound[i].type) continue;
    narrowed[parameter] =
        MakeNode(parameter->payload, {}, Type::Of(bound[i].type), parameter->origin);
  }
  if (narrowed.empty() || ReachedFromEntry(module).contains("main")) return absl::OkStatus();
  const auto narrow = [&](const Expr& node, graph::Exprs operands) -> absl::StatusOr<Expr> {
    const auto found = narrowed.find(node);
    return found == narrowed.end() ? WithOperands(node, std::move(operands)) : found->second;
  };
  TENON_ASSIGN_OR_RETURN(module.functions["main"], graph::Rewrite(main, narrow));
  return absl::OkStatus();
}

absl::StatusOr<v1::Signature> SignatureOf(const graph::Imported& model, const Expr& entry) {
  v1::Signature signature;
  auto limits = IndexLimits(model.module.main());
  for (const Expr& parameter : entry->parameters()) {
    const std::optional<TensorType> type = PortType(parameter->type);
    if (!type) return RefuseInput(*parameter);
    const Expr& original = model.module.main()->operands[signature.inputs_size()];
    v1::Port& port = *signature.add_inputs();
    port.set_name(parameter->As<graph::Variable>()->name);
    *port.mutable_type() = ToProto(*type);
    port.set_device(parameter->device);
    port.set_index_limit(limits[original.get()]);
    if (const auto found = model.dimensions.find(port.name()); found != model.dimensions.end())
      Describe(found->second, port);
    if (const auto bound = model.bound_values.find(port.name());
        bound != model.bound_values.end()) {
      *port.mutable_bound_value() = ToProto(bound->second);
    }
  }

  const std::vector<std::string>& names = entry->As<graph::Function>()->output_names;
  const Type& result = entry->body()->type;
  const std::vector<Type> outputs = result.is_tuple() ? result.parts : std::vector{result};
  for (size_t i = 0; i < outputs.size(); ++i) {
    TENON_RETURN_IF_ERROR(AddOutputs(
        outputs[i], names.empty() ? absl::StrCat("output", i) : names[i], *entry, signature));
  }
  NameCodes(model.coded_inputs, *signature.mutable_inputs());
  NameCodes(model.coded_outputs, *signature.mutable_outputs());
  return signature;
}

}  // namespace tenon
