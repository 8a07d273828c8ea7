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

#include "compiler/onnx/value.h"

namespace tenon::onnx_import {

class Cases;

// An attribute that is a graph, as a function from its inputs to its outputs.
struct Subgraph {
  int64_t input_count = 0;
  int64_t output_count = 0;
  bool is_in_loop = false;
  std::function<absl::StatusOr<graph::Exprs>(const graph::Exprs&)> call;
};

class Node : public Composer {
 public:
  // A tensor attribute is a constant of the graph. Kinds that nothing reads yet are monostate.
  using Attribute = std::variant<std::monostate, int64_t, double, std::string, Ints,
                                 std::vector<double>, std::vector<std::string>, Expr, Subgraph>;
  // An input that the node leaves out is null. For a sequence, see packed_sequence.h.
  Node(std::string origin, graph::Module& module, OpenExtents& extents, Cases& cases, int64_t opset,
       graph::Exprs inputs, int64_t output_count,
       std::map<std::string, Attribute, std::less<>> attributes);

  Cases& cases() const { return cases_; }
  int64_t opset() const { return opset_; }
  int64_t output_count() const { return output_count_; }

  const graph::Exprs& inputs() const { return inputs_; }
  bool HasInput(size_t index) const { return index < inputs_.size() && inputs_[index] != nullptr; }
  const Expr& input(size_t index) const { return inputs_[index]; }
  Value operator[](size_t index) { return Keep(inputs_[index]); }
  // The input, or else a scalar.
  Value InputOr(size_t index, DType dtype, double fallback) {
    return HasInput(index) ? (*this)[index] : Scalar(dtype, fallback);
  }
  Values InputsFrom(size_t first);
  // These two are for handing it, changed, to another converter.
  void SetInput(size_t index, Expr input) { inputs_.at(index) = std::move(input); }
  std::map<std::string, Attribute, std::less<>>& attributes() { return attributes_; }
  // From here on, its float16 and bfloat16 inputs are float32.
  void PromoteInputs();

  // The value of an input that decides a shape, which may be known only at run time. Empty if the
  // node has neither the input nor the attribute that older opsets have in its place.
  Extents ExtentsFromEither(std::string_view attribute, size_t index, Sign sign);

  // The value of an input that must be known at compile time, such as an axis.
  absl::StatusOr<Tensor> Evaluate(size_t index) const {
    return extents().constants().Evaluate(inputs_[index]);
  }
  absl::StatusOr<int64_t> IntInput(size_t index, int64_t fallback) const;
  absl::StatusOr<std::vector<double>> RealsInput(size_t index) const;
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
  bool Flag(std::string_view name, bool fallback = false) {
    return Int(name, fallback ? 1 : 0) != 0;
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
  // A text attribute that must be one of `choices`, of which the first is the default.
  std::string Choice(std::string_view name, const std::vector<std::string>& choices);
  // Accepts an attribute that has no effect on inference.
  void Ignore(std::string_view name) { read_.emplace(name); }

  // An attribute that was never read would be a silent wrong default, so it is an error.
  absl::Status CheckAllRead() const;

 private:
  Cases& cases_;
  int64_t opset_;
  graph::Exprs inputs_;
  int64_t output_count_;
  std::map<std::string, Attribute, std::less<>> attributes_;
  std::set<std::string, std::less<>> read_;
};

// How one ONNX operator becomes calls of ours. Several outputs are returned as a tuple.
struct Converter {
  static constexpr int kAnyCount = -1;

  // What its inputs may be.
  enum class Takes : uint8_t { kTensors, kAnything };

  std::string_view op_type;
  int required_inputs;  // The importer checks that these are present.
  int max_inputs;       // With kAnyCount, none may be left out.
  std::function<Built(Node&)> convert;
  Takes takes = Takes::kTensors;
};

using Converters = std::vector<Converter>;

// Whether an input or an output, which may be null, is of float16 or bfloat16.
bool IsHalfTensor(const Expr& expr);

// For an operator of several steps, none of which may overflow or round as a half would. `convert`
// sees halves as float32, and its float32 outputs get the dtype of a first input that is a half.
std::function<Built(Node&)> InFloat32(std::function<Built(Node&)> convert);

// As a matrix, whose rows are its axes before `axis`.
Value AsMatrix(const Value& x, int64_t axis);

inline constexpr std::string_view kStandardDomain = "ai.onnx";
inline constexpr std::string_view kMlDomain = "ai.onnx.ml";
inline constexpr std::string_view kPreviewDomain = "ai.onnx.preview";
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

// Null if there is none. The empty domain is the standard one.
const Converter* FindConverter(std::string_view domain, std::string_view op_type);

Converters ArithmeticConverters();
Converters AttentionConverters();
Converters CodedConverters();
Converters ControlConverters();
Converters FlexAttentionConverters();
Converters IndexingConverters();
Converters LayerConverters();
Converters OrderConverters();
Converters ProductConverters();
Converters QuantizationConverters();
Converters RandomConverters();
Converters RecurrentConverters();
Converters ReductionConverters();
Converters ResamplingConverters();
Converters SequenceConverters();
Converters ShapeConverters();
Converters SignalConverters();
Converters StateSpaceConverters();
Converters WindowConverters();

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_NODE_H_
