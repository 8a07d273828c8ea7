// An ONNX node as its converter sees it. Converters need not include ONNX's schema.

#ifndef TENON_COMPILER_ONNX_NODE_H_
#define TENON_COMPILER_ONNX_NODE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "compiler/ops/builder.h"

namespace tenon::onnx_import {

using graph::Expr;
using graph::Ints;
using ops::Built;

class Node {
 public:
  // A tensor attribute is a constant of the graph. Kinds that nothing reads yet are monostate.
  using Attribute =
      std::variant<std::monostate, int64_t, double, std::string, Ints, std::vector<double>, Expr>;
  // Computes a tensor at compile time.
  using Evaluator = std::function<absl::StatusOr<Tensor>(const Expr&)>;

  // An input that the node leaves out is null.
  Node(std::string origin, int64_t opset, graph::Exprs inputs, int64_t output_count,
       std::map<std::string, Attribute, std::less<>> attributes, Evaluator evaluate);

  // Makes calls that name this node as their origin.
  const ops::Builder& build() const { return build_; }
  int64_t opset() const { return opset_; }
  int64_t output_count() const { return output_count_; }

  const graph::Exprs& inputs() const { return inputs_; }
  bool HasInput(size_t index) const { return index < inputs_.size() && inputs_[index] != nullptr; }
  const Expr& input(size_t index) const { return inputs_[index]; }

  // The value of an input that decides a shape or a mode.
  absl::StatusOr<Tensor> Value(size_t index) const { return evaluate_(inputs_[index]); }
  absl::StatusOr<Ints> IntsInput(size_t index) const;
  // A list that older opsets give as an attribute and newer ones as an input. Empty if neither.
  absl::StatusOr<Ints> IntsFromEither(std::string_view attribute, size_t index);

  // An attribute, which then counts as read. One of another kind counts as unread.
  template <typename Kind>
  std::optional<Kind> Find(std::string_view name) {
    const auto found = attributes_.find(name);
    if (found == attributes_.end() || !std::holds_alternative<Kind>(found->second)) return {};
    read_.emplace(name);
    return std::get<Kind>(found->second);
  }
  int64_t Int(std::string_view name, int64_t fallback) {
    return Find<int64_t>(name).value_or(fallback);
  }
  double Real(std::string_view name, double fallback) {
    return Find<double>(name).value_or(fallback);
  }
  std::string Text(std::string_view name, const std::string& fallback) {
    return Find<std::string>(name).value_or(fallback);
  }
  Ints List(std::string_view name, const Ints& fallback = {}) {
    return Find<Ints>(name).value_or(fallback);
  }
  // Accepts an attribute that has no effect on inference.
  void Ignore(std::string_view name) { read_.emplace(name); }

  // An attribute that was never read would be a silent wrong default, so it is an error.
  absl::Status CheckAllRead() const;

 private:
  ops::Builder build_;
  int64_t opset_;
  graph::Exprs inputs_;
  int64_t output_count_;
  std::map<std::string, Attribute, std::less<>> attributes_;
  std::set<std::string, std::less<>> read_;
  Evaluator evaluate_;
};

// How one ONNX operator becomes calls of ours. Several outputs are returned as a tuple.
struct Converter {
  static constexpr int kAnyCount = -1;

  std::string_view op_type;
  int required_inputs;  // The importer checks that these are present.
  int max_inputs;       // With kAnyCount, none may be left out.
  std::function<Built(Node&)> convert;
};

// The first input as a matrix, whose rows are its axes before `axis`.
Built AsMatrix(const Node& node, int64_t axis);

std::vector<Converter> ArithmeticConverters();
std::vector<Converter> ShapeConverters();
std::vector<Converter> LayerConverters();

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_NODE_H_
