// ONNX's matrix products.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "compiler/onnx/algorithms.h"
#include "compiler/onnx/layers.h"
#include "compiler/onnx/node.h"

namespace tenon::onnx_import {
namespace {

// Each step of an elimination is a kernel.
constexpr int64_t kMaxDeterminant = 32;

Built Gemm(Node& node) {
  if (node.opset() < 7) node.Ignore("broadcast");
  // Since opset 29, the first may be a vector or a stack of matrices.
  if (node[1].rank() != 2 || (node.opset() < 29 && node[0].rank() != 2))
    return InputError("it multiplies matrices, and has ", node.input(0)->type, " and ",
                      node.input(1)->type);
  const auto side = [&](const Value& value, std::string_view transposed) {
    return node.Flag(transposed) && value.rank() > 1 ? value.MoveAxis(-1, -2) : value;
  };
  const auto scaled = [](const Value& value, double factor) {
    return factor == 1 ? value : value * factor;
  };
  const Value product = scaled(MatMul(side(node[0], "transA"), side(node[1], "transB")).Promote(),
                               node.Real("alpha", 1));
  const double beta = node.Real("beta", 1);
  return (!node.HasInput(2) || beta == 0 ? product : product + scaled(node[2].Promote(), beta))
      .Cast(node[0].dtype());
}

// A tensor with a label for each axis. Those of an ellipsis are 1, 2, ..., counted from its end.
struct Term {
  bool Has(char label) const { return labels.find(label) != std::string::npos; }
  int64_t AxisOf(char label) const { return static_cast<int64_t>(labels.find(label)); }

  // With its axes in this order. Those that it lacks have extent 1.
  Value As(const std::string& order) const {
    Ints axes;
    Extents shape;
    for (const char label : order) {
      if (Has(label)) axes.push_back(AxisOf(label));
      shape.push_back(Has(label) ? value.extent(AxisOf(label)) : 1);
    }
    return value.Transpose(axes).Reshape(shape);
  }

  // Takes diagonals, and sums the axes that are not wanted.
  void Keep(const std::string& wanted) {
    for (int64_t axis = std::ssize(labels) - 1; axis >= 0; --axis) {
      const int64_t first = AxisOf(labels[axis]);
      const Extent extent = value.extent(axis);
      if (first != axis) {
        value = value.MoveAxis(axis, first + 1)
                    .Regroup(first, 2, {extent * extent})
                    .Take(first, value.composer().Ramp(extent) * (extent + 1));
      } else if (wanted.find(labels[axis]) == std::string::npos) {
        value = value.Reduce("sum", {axis});
      } else {
        continue;
      }
      labels.erase(axis, 1);
    }
  }

  Value value;
  std::string labels;
};

std::string WithEllipsis(const std::string& labels, int64_t count) {
  std::string dots;
  for (int64_t i = count; i > 0; --i) dots += static_cast<char>(i);
  return absl::StrReplaceAll(labels, {{"...", dots}});
}

Term Contract(Term a, Term b, const std::string& wanted) {
  a.Keep(wanted + b.labels);
  b.Keep(wanted + a.labels);
  std::string batch, rows, depth, columns;
  for (const char label : a.labels)
    (!b.Has(label) ? rows : (wanted.find(label) == std::string::npos ? depth : batch)) += label;
  std::ranges::copy_if(b.labels, std::back_inserter(columns),
                       [&](char label) { return !a.Has(label); });
  const std::string all = batch + rows + columns;
  if (depth.empty()) return {a.As(all) * b.As(all), all};

  const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
    Extents shape = term.As(batch + down + across).shape();
    shape.resize(batch.size() + down.size() + across.size(), 1);
    const auto middle = shape.end() - std::ssize(across);
    const Extents matrix = {graph::Product({middle - std::ssize(down), middle}),
                            graph::Product({middle, shape.end()})};
    return term.As(batch + down + across)
        .Regroup(std::ssize(batch), std::ssize(down + across), matrix);
  };
  Extents extents;
  for (const char label : rows + columns)
    extents.push_back(a.Has(label) ? a.value.extent(a.AxisOf(label))
                                   : b.value.extent(b.AxisOf(label)));
  return {MatMul(matrices(a, rows, depth), matrices(b, depth, columns))
              .Regroup(std::ssize(batch), 2, extents),
          all};
}

// From left to right.
Built Einsum(Node& node) {
  const std::string equation = absl::StrReplaceAll(node.Text("equation", ""), {{" ", ""}});
  const std::vector<std::string> sides = absl::StrSplit(equation, "->");
  const std::vector<std::string> written = absl::StrSplit(sides[0], ',');
  absl::Status refusal = InputError("its equation does not fit its inputs");
  if (sides.size() > 2 || written.size() != node.inputs().size() ||
      !std::ranges::all_of(absl::StrReplaceAll(equation, {{"...", ""}, {"->", ""}, {",", ""}}),
                           absl::ascii_isalpha))
    return refusal;
  std::vector<Term> terms;
  std::string all;
  int64_t dots = 0;
  for (size_t i = 0; i < written.size(); ++i) {
    const int64_t own = node[i].rank() - std::ssize(WithEllipsis(written[i], 0));
    terms.push_back({node[i], WithEllipsis(written[i], own)});
    if (std::ssize(terms.back().labels) != node[i].rank()) return refusal;
    all += terms.back().labels;
    dots = std::max(dots, own);
  }
  std::ranges::sort(all);
  std::string output = WithEllipsis(sides.size() == 2 ? sides[1] : "...", dots);
  for (const char label : all) {
    if (sides.size() == 1 && absl::ascii_isalpha(label) && std::ranges::count(all, label) == 1)
      output += label;
  }
  if (std::ranges::any_of(output, [&](char label) {
        return std::ranges::count(all, label) == 0 || std::ranges::count(output, label) > 1;
      }))
    return refusal;

  // Halves stay halves only if one product does all the summing.
  const bool is_one_product = terms.size() == 2 && std::ranges::all_of(all, [&](char label) {
                                return output.find(label) != std::string::npos ||
                                       (terms[0].Has(label) && terms[1].Has(label));
                              });
  for (Term& term : terms) term.value = is_one_product ? term.value : term.value.Promote();

  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string wanted = output;
    for (size_t later = i + 1; later < terms.size(); ++later) wanted += terms[later].labels;
    result = Contract(result, terms[i], wanted);
  }
  result.Keep(output);
  return result.As(output).Cast(node[0].dtype());
}

// Gaussian elimination, with the largest pivot of each column.
Built Det(Node& node) {
  Value matrix = node[0];
  const int64_t size = matrix.FixedExtent(-1);
  if (matrix.FixedExtent(-2) != size) return InputError("its matrices must be square");
  if (size > kMaxDeterminant)
    return Unsupported("its matrices may have up to ", kMaxDeterminant, " rows");
  Value product = matrix.Slice(-1, 0, 0).Reduce("prod", {-2, -1}, /*keeps_axes=*/true);
  for (int64_t left = size; left > 0; --left) {
    const Value chosen = ArgExtreme(matrix.Slice(-1, 0, 1).Apply("abs"), "max", -2);
    const Value is_chosen = Equal(node.Ramp(left).Widen(1), chosen);
    const Value row = Where(is_chosen, matrix, 0).Reduce("sum", {-2}, /*keeps_axes=*/true);
    const Value pivot = row.Slice(-1, 0, 1);
    const Value rest = Where(is_chosen, matrix.Slice(-2, 0, 1), matrix).Slice(-2, 1, left);
    product = product * Where(Equal(chosen, 0), pivot, pivot * -1);
    matrix =
        (rest - rest.Slice(-1, 0, 1) / Where(Equal(pivot, 0), 1, pivot) * row).Slice(-1, 1, left);
  }
  return product.Regroup(-2, 2, {});
}

}  // namespace

// A vector is a matrix of one row or column, which the result then loses.
Value MatMul(const Value& a, const Value& b) {
  Value product =
      (a.rank() == 1 ? a.Unsqueeze(0) : a).Apply("matmul", {b.rank() == 1 ? b.Unsqueeze(1) : b});
  if (a.rank() == 1) product = product.Squeeze(-2);
  return b.rank() == 1 ? product.Squeeze(-1) : product;
}

Converters ProductConverters() {
  return {
      {"MatMul", 2, 2, [](Node& node) { return MatMul(node[0], node[1]); }},
      {"Gemm", 2, 3, Gemm},
      {"Einsum", 1, Converter::kAnyCount, Einsum},
      {"Det", 1, 1, InFloat32(Det)},
  };
}

}  // namespace tenon::onnx_import
