// Builds a graph with open extents, and in step with it the static graph of each of three runs.

#ifndef TENON_COMPILER_TESTING_TWIN_GRAPHS_H_
#define TENON_COMPILER_TESTING_TWIN_GRAPHS_H_

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/graph/expr.h"
#include "compiler/ops/builder.h"

namespace tenon::test {

inline constexpr int kRuns = 3;

// An extent in each run.
struct Size {
  Size(int64_t extent = 0) { at.fill(extent); }  // NOLINT(*-explicit-*)

  std::array<int64_t, kRuns> at{};
  bool is_open = false;
  graph::Expr argument;  // For an open one that the graph already has: see ops/extents.h.
};
using Sizes = std::vector<Size>;

// One value of all the graphs.
struct Twin {
  int64_t rank() const { return open->rank(); }
  Size size(int64_t axis) const;  // A negative axis counts from the end.
  Sizes sizes() const;
  int64_t most_elements() const;
  bool is_ever_empty() const;

  graph::Expr open;
  std::array<graph::Expr, kRuns> fixed;
};

// Nothing if a static graph's type rule turned the call down.
using MaybeTwin = std::optional<Twin>;

// `formula` is as the operator "extent" takes it, and `value` computes the same.
Size Derived(const Sizes& sizes, std::string formula,
             absl::FunctionRef<int64_t(const graph::Ints&)> value);

class TwinGraphs {
 public:
  // The input that is NAME in the open graph is NAME_0, NAME_1 and so on in the static ones.
  const std::map<std::string, Tensor>& inputs() const { return inputs_; }

  // The first error for a call that only the open graph turned down.
  const absl::Status& refusal() const { return refusal_; }

  Twin Input(DType dtype, const Sizes& sizes,
             absl::FunctionRef<Tensor(const TensorType&, int run)> value);

  // The same call in every graph.
  MaybeTwin Call(std::string_view op, const std::vector<MaybeTwin>& arguments,
                 const graph::Attributes& attributes = {});

  // The number of positive elements of an input, which the open graph reads at run time.
  Size CountPositive(const Twin& input);

  // The "dyn.*" operators of these names in the open graph, and plain ones in the others.
  MaybeTwin Reshape(const MaybeTwin& data, const Sizes& sizes);
  MaybeTwin BroadcastTo(const MaybeTwin& data, const Sizes& sizes);
  MaybeTwin Match(const Twin& data, int64_t axis, const Size& size);
  MaybeTwin Require(const Twin& data, const Size& size);
  MaybeTwin Slice(const Twin& data, int64_t axis, const Size& start, const Size& count,
                  int64_t step);
  MaybeTwin Pad(const Twin& data, const Twin& value, int64_t axis, const Size& before,
                const Size& after);
  MaybeTwin Ramp(const Size& size);
  MaybeTwin Value(const Size& size);

 private:
  MaybeTwin Both(const ops::Built& open, absl::FunctionRef<ops::Built(int run)> fixed);
  ops::Built WithShape(std::string_view op, const graph::Expr& data, const Sizes& sizes) const;

  ops::Builder build_{graph::Origin()};
  std::map<std::string, Tensor> inputs_;
  absl::Status refusal_;
};

// The same constant in every graph.
inline Twin Shared(const graph::Expr& constant) {
  return {constant, {constant, constant, constant}};
}

}  // namespace tenon::test

#endif  // TENON_COMPILER_TESTING_TWIN_GRAPHS_H_
