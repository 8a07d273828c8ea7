#include "compiler/types/declarations.h"

#include <algorithm>
#include <set>

#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "compiler/graph/scopes.h"
#include "compiler/graph/walk.h"

namespace tenon::graph {
namespace {

// Whether a type parameter is in scope.
using IsBound = absl::FunctionRef<bool(const std::string& name)>;

absl::Status CheckData(const Type& type, const Module& module) {
  const auto found = module.types.find(type.name);
  if (found == module.types.end() && type.name != kStorage) {
    return InputError("there is no type ", type.name);
  }
  const size_t count = found == module.types.end() ? 0 : found->second.parameters.size();
  if (count == type.parts.size()) return absl::OkStatus();
  return InputError(type.name, " takes ", count, " type arguments, and has ", type.parts.size());
}

absl::Status CheckType(const Type& type, const Module& module, IsBound is_bound) {
  if (type.is_tensor()) return ValidateOpen(type.tensor);
  if (type.kind == Type::Kind::kData) TENON_RETURN_IF_ERROR(CheckData(type, module));
  if (type.kind == Type::Kind::kParameter && !is_bound(type.name)) {
    return InputError("the type parameter ", type.name, " is not in scope here; ",
                      "a function that takes any type must declare it, as in @f[", type.name, "]");
  }
  const auto is_bound_inside = [&](const std::string& name) {
    return std::ranges::count(type.parameters, name) > 0 || is_bound(name);
  };
  for (const Type& part : type.parts) {
    TENON_RETURN_IF_ERROR(CheckType(part, module, is_bound_inside));
  }
  return absl::OkStatus();
}

bool IsWhole(const Type& type) {
  return type.is_known() && std::ranges::all_of(type.parts, IsWhole);
}

absl::Status CheckParameters(const std::vector<std::string>& names, IsBound is_bound) {
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second || is_bound(name)) {
      return InputError("the type parameter ", name, " is already in scope");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckDataType(const DataType& type, const Module& module,
                           std::set<std::string_view>& constructors) {
  TENON_RETURN_IF_ERROR(CheckParameters(type.parameters, [](const std::string&) { return false; }));
  for (const Constructor& constructor : type.constructors) {
    if (!constructors.insert(constructor.name).second) {
      return InputError("there are two constructors named ", constructor.name);
    }
    for (const Type& field : constructor.fields) {
      if (!IsWhole(field)) return InputError(constructor.name, " must state its fields' types");
      TENON_RETURN_IF_ERROR(CheckType(field, module, [&](const std::string& name) {
        return std::ranges::count(type.parameters, name) > 0;
      }));
    }
  }
  return absl::OkStatus();
}

// Whether a function around `scope`, which may be null, declares the type parameter.
bool Declares(const Scope* scope, const std::string& name, const Scopes& scopes) {
  for (; scope != nullptr; scope = scopes.Inside(*scope->function).parent) {
    const auto& parameters = scope->function->As<Function>()->type_parameters;
    if (std::ranges::count(parameters, name) > 0) return true;
  }
  return false;
}

}  // namespace

absl::Status CheckDataTypes(const Module& module) {
  std::set<std::string_view> constructors;
  for (const auto& [name, type] : module.types) {
    if (name == kStorage) return type.origin.Blame(InputError(kStorage, " is a built-in type"));
    TENON_RETURN_IF_ERROR(type.origin.Blame(CheckDataType(type, module, constructors)));
  }
  return absl::OkStatus();
}

absl::Status CheckDeclarations(const Expr& function, const Module& module) {
  TENON_ASSIGN_OR_RETURN(const Scopes scopes, Scopes::Of(function));
  const auto within = [&](const Scope* scope) {
    return [&scopes, scope](const std::string& name) { return Declares(scope, name, scopes); };
  };
  for (const Expr& node : PostOrder(function)) {
    absl::Status status;
    if (node->Is<Variable>()) {
      status = CheckType(node->type, module, within(&scopes.Around(*node)));
    } else if (const auto* inner = node->As<Function>()) {
      const Scope& body = scopes.Inside(*node);
      status = CheckParameters(inner->type_parameters, within(body.parent));
      status.Update(CheckType(inner->result, module, within(&body)));
    }
    TENON_RETURN_IF_ERROR(node->origin.Blame(status));
  }
  return absl::OkStatus();
}

}  // namespace tenon::graph
