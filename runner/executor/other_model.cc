#include "runner/executor/other_model.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/status.h"

namespace tenon::runner {
namespace {

Tensor WithFloats(DType dtype, Tensor tensor) {
  if (tensor.dtype() == dtype || !tensor.dtype().is_float() || !dtype.is_float()) return tensor;
  return Tensor::FromDoubles({dtype, tensor.shape()}, tensor.ToDoubles());
}

}  // namespace

std::vector<std::optional<size_t>> PairPorts(std::span<const Port> own,
                                             std::span<const Port> others) {
  std::vector<std::optional<size_t>> pairs(own.size());
  std::vector<bool> is_paired(others.size());
  for (size_t i = 0; i < own.size(); ++i) {
    const size_t other = std::ranges::find(others, own[i].name, &Port::name) - others.begin();
    if (other == others.size()) continue;
    pairs[i] = other;
    is_paired[other] = true;
  }
  for (size_t i = 0, next = 0; own.size() == others.size() && i < own.size(); ++i) {
    while (next < others.size() && is_paired[next]) ++next;
    if (!pairs[i] && next < others.size()) pairs[i] = next++;
  }
  return pairs;
}

absl::StatusOr<std::vector<Tensor>> InputsOfOther(std::span<const Port> own,
                                                  const std::vector<Tensor>& inputs,
                                                  std::span<const Port> others) {
  const std::vector<std::optional<size_t>> pairs = PairPorts(others, own);
  std::vector<Tensor> theirs;
  for (size_t i = 0; i < others.size(); ++i) {
    const std::optional<size_t>& pair = pairs[i];
    if (!pair) return InputError("it has an input \"", others[i].name, "\", which the first lacks");
    theirs.push_back(WithFloats(others[i].type.dtype, inputs[*pair]));
  }
  return theirs;
}

absl::StatusOr<std::vector<NamedTensor>> ExpectedFromOther(std::span<const Port> own,
                                                           std::span<const Port> others,
                                                           std::vector<Tensor> outputs) {
  const std::vector<std::optional<size_t>> pairs = PairPorts(own, others);
  std::vector<NamedTensor> expected;
  for (size_t i = 0; i < own.size(); ++i) {
    if (const std::optional<size_t>& pair = pairs[i])
      expected.push_back({own[i].name, WithFloats(kFloat64, outputs[*pair])});
  }
  if (!expected.empty()) return expected;
  return InputError("its outputs differ from the first's both in their names and in their number");
}

void AddTopAgreement(const std::string& name, const Tensor& found, const Tensor& expected,
                     v1::CheckResult& check) {
  const Shape& shape = found.shape();
  if (!found.dtype().is_float() || shape != expected.shape() || shape.size() < 2 ||
      shape.size() > 3 || shape.back() < 2)
    return;
  v1::TopAgreement& top = *check.add_top1();
  top.set_output(name);
  const std::vector<double> ours = found.ToDoubles();
  const std::vector<double> theirs = expected.ToDoubles();
  for (size_t start = 0; start < ours.size(); start += shape.back()) {
    const std::span our_row = std::span(ours).subspan(start, shape.back());
    const std::span their_row = std::span(theirs).subspan(start, shape.back());
    const auto place = std::ranges::max_element(our_row) - our_row.begin();
    const bool agrees = their_row[place] == std::ranges::max(their_row) &&
                        std::ranges::none_of(our_row, [](double x) { return std::isnan(x); });
    top.set_rows(top.rows() + 1);
    top.set_agreed(top.agreed() + (agrees ? 1 : 0));
  }
}

}  // namespace tenon::runner
