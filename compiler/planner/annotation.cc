#include "compiler/planner/annotation.h"

#include <algorithm>
#include <utility>

#include "compiler/graph/constants.h"

namespace tenon::planner {
namespace {

using graph::Builtin;
using graph::Expr;
using graph::Type;

Expr Annotated(Builtin builtin, graph::Attributes attributes, const Expr& value,
               const graph::Origin& origin) {
  return MakeNode(graph::BuiltinCall{builtin, std::move(attributes)}, {value}, value->type, origin);
}

}  // namespace

std::optional<OnDevice> OnDevice::Of(const graph::Node& node) {
  if (!node.Calls(Builtin::kOnDevice)) return std::nullopt;
  const graph::Attributes& attributes = node.attributes();
  return OnDevice{attributes.Device("virtual_device"), attributes.Flag("constrain_result"),
                  attributes.Flag("constrain_body")};
}

Expr OnDevice::Around(const Expr& body, const graph::Origin& origin) const {
  return Annotated(Builtin::kOnDevice,
                   {{"virtual_device", device},
                    {"constrain_result", constrain_result},
                    {"constrain_body", constrain_body}},
                   body, origin);
}

Expr DeviceCopy(const Expr& value, const VirtualDevice& from, const VirtualDevice& to,
                const graph::Origin& origin) {
  return Annotated(Builtin::kDeviceCopy, {{"src_virtual_device", from}, {"dst_virtual_device", to}},
                   value, origin);
}

bool IsAnnotation(const graph::Node& node) {
  return node.Calls(Builtin::kOnDevice) || node.Calls(Builtin::kDeviceCopy);
}

bool FollowsOperands(const graph::Node& node) {
  return IsPure(node) && !node.Is<graph::Variable>();
}

std::unordered_set<const graph::Node*> ConstantNodes(const graph::Exprs& post_order) {
  std::unordered_set<const graph::Node*> constants;
  const auto is_constant = [&](const Expr& operand) { return constants.contains(operand.get()); };
  for (const Expr& node : post_order) {
    if (FollowsOperands(*node) && std::ranges::all_of(node->operands, is_constant))
      constants.insert(node.get());
  }
  return constants;
}

Copyability::Copyability(const graph::Module& module) : fixed_types_{std::string(graph::kStorage)} {
  const auto is_copyable = [&](const graph::Constructor& constructor) {
    return std::ranges::all_of(constructor.fields,
                               [&](const Type& field) { return Allows(field); });
  };
  for (size_t known = 0; known != fixed_types_.size();) {
    known = fixed_types_.size();
    for (const auto& [name, type] : module.types) {
      if (!std::ranges::all_of(type.constructors, is_copyable)) fixed_types_.insert(name);
    }
  }
}

bool Copyability::Allows(const Type& type) const {
  if (type.is_function() || type.kind == Type::Kind::kReference) return false;
  if (type.kind == Type::Kind::kData && fixed_types_.contains(type.name)) return false;
  return std::ranges::all_of(type.parts, [&](const Type& part) { return Allows(part); });
}

std::optional<int64_t> BytesOf(const Type& type) {
  if (type.is_tensor() && !HasOpenExtent(type)) return type.tensor.bytes();
  if (!type.is_tuple()) return std::nullopt;
  int64_t total = 0;
  for (const Type& field : type.parts) {
    const std::optional<int64_t> bytes = BytesOf(field);
    if (!bytes || __builtin_add_overflow(total, *bytes, &total)) return std::nullopt;
  }
  return total;
}

}  // namespace tenon::planner
