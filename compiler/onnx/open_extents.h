#ifndef TENON_COMPILER_ONNX_OPEN_EXTENTS_H_
#define TENON_COMPILER_ONNX_OPEN_EXTENTS_H_

#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

#include "compiler/graph/extent.h"
#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/small_tensors.h"
#include "compiler/ops/builder.h"

namespace tenon::onnx_import {

// What a value that decides a shape may be.
enum class Sign : uint8_t {
  kNatural,  // If the data makes it negative, the call fails.
  kAny,
};

// Goes between the extents that converters compute with, and the nodes that give them at run time.
class OpenExtents {
  // Nodes that were made for one scope, and may fail if they run outside it.
  struct Made {
    struct Argument {
      graph::Expr node;
      bool is_from_data;
    };
    std::map<graph::Extent, Argument, graph::Extent::Before> arguments;
    std::map<std::pair<const loop::ExprNode*, Sign>, graph::Extent> reads;
  };

 public:
  // While it exists, nodes are made for a branch or for the body of a loop.
  class Scope {
   public:
    explicit Scope(OpenExtents& extents) : extents_(extents), outer_(extents.made_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { extents_.made_ = std::move(outer_); }

   private:
    OpenExtents& extents_;
    Made outer_;
  };

  explicit OpenExtents(const BlobFolder& blobs) : constants_(blobs), small_(blobs) {}

  // For values that must be known at compile time.
  ShapeEvaluator& constants() { return constants_; }

  // Remembers that `tensor` has its symbols, unless an earlier one does. Whatever brings in a
  // symbol must pass through here before that symbol is used.
  void Define(const graph::Expr& tensor, bool is_input = false);

  // An extent, which must not be negative, as an argument of the operators of ops/extents.h.
  ops::Built Argument(const graph::Extent& extent, const ops::Builder& build);

  // Any extent, as an int64 scalar.
  ops::Built Scalar(const graph::Extent& extent, const ops::Builder& build);

  // The elements of a tensor of integers. Those that the data decides are read at run time.
  absl::StatusOr<graph::Extents> ValuesOf(const graph::Expr& tensor, Sign sign,
                                          const ops::Builder& build);

  // The value of a small tensor, if neither the data nor an open extent has a say in it.
  std::optional<Tensor> ConstantOf(const graph::Expr& tensor);

  // The value of a tensor with one integer or bool, if the data has a say only through shapes.
  std::optional<graph::Extent> FormulaOf(const graph::Expr& tensor);

  // The time is the number of nodes that were defined. A branch or a loop asks what is older than
  // its body: a node, or each symbol of an extent.
  int64_t time() const { return std::ssize(times_); }
  bool IsOlder(const graph::Expr& node, int64_t time) const;
  bool IsOlder(const graph::Extent& extent, int64_t time) const;

  // Whether the shapes of the model's inputs decide it.
  bool IsFromInputs(const graph::Extent& extent) const;

  bool has_symbols() const { return !sources_.empty(); }

  // Says whether the importer may count on a condition. It may if it makes assumptions at all, and
  // if the inputs' shapes decide the condition.
  bool Assume(const graph::Extent& condition, const ops::Builder& build);

  // Whether all that was assumed holds. From here on, nothing more is assumed.
  graph::Extent StopAssuming();

 private:
  struct Source {
    graph::Expr tensor;
    int64_t axis;
    bool is_from_data;
  };

  bool AllSources(const graph::Extent& extent, absl::FunctionRef<bool(const Source&)> test) const;
  absl::StatusOr<Made::Argument> MakeArgument(const graph::Extent& extent,
                                              const ops::Builder& build);
  absl::StatusOr<graph::Extent> Read(const ops::Built& scalar, Sign sign, int64_t typical,
                                     const ops::Builder& build);

  ShapeEvaluator constants_;
  SmallTensors small_;
  std::map<graph::Extent, Source, graph::Extent::Before> sources_;  // Of each symbol.
  std::unordered_map<graph::Expr, int64_t> times_;
  Made made_;
  bool assumes_ = true;
  graph::Extents assumptions_;
};

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_OPEN_EXTENTS_H_
