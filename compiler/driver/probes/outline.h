#ifndef TENON_COMPILER_DRIVER_PROBES_OUTLINE_H_
#define TENON_COMPILER_DRIVER_PROBES_OUTLINE_H_

#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/imported.h"
#include "compiler/ops/builder.h"

namespace tenon::probes {

// What a quantised tensor's integers stand for: (integers - zero) * scale.
struct Quantization {
  ops::Built Reals(const graph::Expr& integers) const;
  ops::Built Integers(const ops::Built& reals) const;
  // The least and the greatest.
  std::pair<double, double> Range() const;

  DType dtype;
  double scale;
  double zero;
};

// The nodes of a model's main function outside its branches and loops, and the tensors between
// them. In a module, each operator call is a node.
class Outline {
 public:
  using Node = graph::SourceNode;

  static absl::StatusOr<Outline> Of(graph::Imported model);

  Outline(Outline&&) = default;

  const graph::Expr& main() const { return main_; }
  // In order, after one for each input.
  const std::vector<Node>& nodes() const { return nodes_; }

  // These know only the tensors that depend on an input, and pass over a node that gives one of
  // those again under another name. The first two give null for any other.
  const Node* ProducerOf(const graph::Expr& tensor) const;
  const graph::SourceTensor* Find(const graph::Expr& tensor) const;
  const std::vector<const Node*>& ReadersOf(const graph::Expr& tensor) const;
  graph::Exprs VaryingInputs(const Node& node) const;
  graph::Exprs OwnOutputs(const Node& node) const;

  std::optional<Quantization> QuantizationOf(const graph::Expr& tensor) const;

  // The results of main, with their names.
  absl::StatusOr<std::vector<std::pair<std::string, graph::Expr>>> Results() const;
  // The model with these results, and with more parameters.
  graph::Imported With(const std::vector<std::pair<std::string, graph::Expr>>& results,
                       const graph::Exprs& parameters = {}) &&;

 private:
  struct Entry {
    const Node* producer;
    const graph::SourceTensor* tensor;
    std::vector<const Node*> readers;
    std::optional<Quantization> quantization;
  };

  explicit Outline(graph::Imported model) : model_(std::move(model)) {}

  void Index();

  graph::Imported model_;
  graph::Expr main_;
  std::vector<Node> nodes_;
  std::unordered_map<graph::Expr, Entry> tensors_;
};

}  // namespace tenon::probes

#endif  // TENON_COMPILER_DRIVER_PROBES_OUTLINE_H_
