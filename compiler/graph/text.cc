#include "compiler/graph/text.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/graph/walk.h"

namespace tenon::graph {
namespace {

template <typename Number>
std::string Shortest(Number value) {
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), value).ptr};
}

std::string Quoted(std::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\"");
}

std::string Identifier(std::string_view name) {
  const bool plain =
      !name.empty() && !absl::ascii_isdigit(name[0]) &&
      std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
  return plain ? std::string(name) : Quoted(name);
}

std::string Parenthesized(const std::vector<std::string>& items) {
  return absl::StrCat("(", absl::StrJoin(items, ", "), ")");
}

std::string TypeText(const Type& type) {
  const TensorType& tensor = type.tensor;
  if (type.kind == Type::Kind::kTensor) {
    if (tensor.shape.empty()) return tensor.dtype.name();
    return absl::StrCat("Tensor[(", absl::StrJoin(tensor.shape, ", "), "), ", tensor.dtype, "]");
  }
  std::vector<std::string> parts(type.parts.size());
  std::ranges::transform(type.parts, parts.begin(), TypeText);
  if (type.kind == Type::Kind::kTuple) return Parenthesized(parts);
  const std::string result = std::move(parts.back());
  parts.pop_back();
  return absl::StrCat("fn ", Parenthesized(parts), " -> ", result);
}

std::string ScalarText(const Tensor& scalar) {
  const DType dtype = scalar.dtype();
  if (dtype.is_bool()) return scalar.GetInt(0) != 0 ? "True" : "False";
  if (dtype == kFloat32) return Shortest(static_cast<float>(scalar.GetDouble(0))) + "f";
  if (dtype == kInt32) return Shortest(scalar.GetInt(0));
  if (dtype.is_float()) {
    return absl::StrCat(Shortest(scalar.GetDouble(0)), dtype == kBFloat16 ? "bf" : "f", dtype.bits);
  }
  return dtype.is_signed() ? absl::StrCat(scalar.GetInt(0), "i", dtype.bits)
                           : absl::StrCat(static_cast<uint64_t>(scalar.GetInt(0)), "u", dtype.bits);
}

struct AttributeText {
  std::string operator()(int64_t value) const { return Shortest(value); }
  std::string operator()(double value) const { return Shortest(value) + "f"; }
  std::string operator()(bool value) const { return value ? "True" : "False"; }
  std::string operator()(const std::string& value) const { return Quoted(value); }
  std::string operator()(const Ints& values) const {
    return absl::StrCat("[", absl::StrJoin(values, ", "), "]");
  }
};

class Printer {
 public:
  explicit Printer(bool comments) : comments_(comments) {}

  // From the parameter list to the closing brace.
  std::string FunctionText(const Function& function, const std::string& indent) {
    std::vector<std::string> parameters;
    for (const Expr& parameter : function.parameters) {
      names_[parameter.get()] = "%" + Identifier(std::get<Variable>(parameter->payload).name);
      parameters.push_back(absl::StrCat(names_[parameter.get()], ": ", TypeText(parameter->type)));
    }
    if (function.primitive) parameters.emplace_back("Primitive=1");
    std::string text = absl::StrCat(Parenthesized(parameters), " {\n");

    const std::string inner = indent + "  ";
    for (const Expr& node : PostOrder(function.body)) {
      std::string value = NodeText(node, inner);
      const bool is_leaf = node->operands.empty() && node->As<Function>() == nullptr;
      if (node == function.body) {
        absl::StrAppend(&text, inner, value, Comment(node), "\n");
      } else if (is_leaf) {
        names_[node.get()] = std::move(value);
      } else {
        names_[node.get()] = absl::StrCat("%", binding_count_++);
        absl::StrAppend(&text, inner, names_[node.get()], " = ", value, ";", Comment(node), "\n");
      }
    }
    return absl::StrCat(text, indent, "}");
  }

 private:
  std::string NodeText(const Expr& node, const std::string& indent) {
    if (const auto known = names_.find(node.get()); known != names_.end()) return known->second;
    std::vector<std::string> operands;
    for (const Expr& operand : node->operands) operands.push_back(names_.at(operand.get()));

    if (const auto* call = node->As<OpCall>()) {
      for (const AttributeSpec& spec : call->op->attributes) {
        const Attribute& value = call->attributes.find(spec.name)->second;
        if (!spec.required && value == spec.initial) continue;
        operands.push_back(absl::StrCat(spec.name, "=", std::visit(AttributeText(), value)));
      }
      return absl::StrCat(call->op->name, Parenthesized(operands));
    }
    if (node->As<Call>() != nullptr) {
      return operands[0] + Parenthesized({operands.begin() + 1, operands.end()});
    }
    if (node->As<Tuple>() != nullptr) {
      return operands.size() == 1 ? absl::StrCat("(", operands[0], ",)") : Parenthesized(operands);
    }
    if (const auto* projection = node->As<Projection>()) {
      return absl::StrCat(operands[0], ".", projection->field);
    }
    if (const auto* function = node->As<Function>()) return "fn " + FunctionText(*function, indent);
    if (const auto* literal = node->As<Literal>(); literal != nullptr && node->rank() == 0) {
      return ScalarText(literal->value);
    }
    return absl::StrCat("meta[relay.Constant][", constant_count_++, "]");
  }

  std::string Comment(const Expr& node) const {
    if (!comments_ || node->type.kind != Type::Kind::kTensor) return "";
    return absl::StrCat("  // ", node->type.tensor, node->origin.empty() ? "" : " from ",
                        absl::Utf8SafeCEscape(node->origin));
  }

  bool comments_;
  std::unordered_map<const Node*, std::string> names_;
  int64_t binding_count_ = 0;
  int64_t constant_count_ = 0;
};

}  // namespace

std::string ToText(const Function& function) {
  return "fn " + Printer(false).FunctionText(function, "");
}

std::string ToText(const Module& module) {
  Printer printer(true);
  std::string text = "#[version = \"0.0.5\"]\n";
  for (const auto& [name, function] : module.functions) {
    absl::StrAppend(&text, "def @", Identifier(name), printer.FunctionText(function, ""), "\n");
  }
  return text;
}

}  // namespace tenon::graph
