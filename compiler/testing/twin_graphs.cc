#include "compiler/testing/twin_graphs.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/builtin.h"
#include "compiler/ops/extents.h"
#include "compiler/testing/graphs.h"

namespace tenon::test {
namespace {

using graph::Expr;
using ops::Built;

Expr ArgumentOf(const Size& size) {
  return size.is_open ? size.argument : graph::MakeLiteral(Tensor({kUInt8, {0, size.at[0]}}));
}

Shape ShapeIn(int run, const Sizes& sizes) {
  Shape shape;
  for (const Size& size : sizes) shape.push_back(size.at[run]);
  return shape;
}

Shape OpenShape(const Sizes& sizes) {
  Shape shape;
  for (const Size& size : sizes) shape.push_back(size.is_open ? kOpenExtent : size.at[0]);
  return shape;
}

}  // namespace

Size Twin::size(int64_t axis) const {
  if (axis < 0) axis += rank();
  Size size;
  for (int run = 0; run < kRuns; ++run) size.at[run] = fixed[run]->shape()[axis];
  size.is_open = open->shape()[axis] == kOpenExtent;
  if (size.is_open) size.argument = Op("extent", {open}, {{"axes", Ints{axis}}});
  return size;
}

Sizes Twin::sizes() const {
  Sizes sizes;
  for (int64_t axis = 0; axis < rank(); ++axis) sizes.push_back(size(axis));
  return sizes;
}

int64_t Twin::most_elements() const {
  int64_t most = 0;
  for (const Expr& each : fixed) most = std::max(most, each->type.tensor.element_count());
  return most;
}

bool Twin::is_ever_empty() const {
  return std::ranges::any_of(fixed,
                             [](const Expr& each) { return ElementCount(each->shape()) == 0; });
}

Size Derived(const Sizes& sizes, std::string formula,
             absl::FunctionRef<int64_t(const Ints&)> value) {
  Size size;
  for (int run = 0; run < kRuns; ++run) size.at[run] = value(ShapeIn(run, sizes));
  size.is_open = std::ranges::any_of(sizes, &Size::is_open);
  if (!size.is_open) return size;
  graph::Exprs arguments;
  for (const Size& each : sizes) arguments.push_back(ArgumentOf(each));
  size.argument =
      Op("extent", arguments, {{"axes", Ints(sizes.size(), 1)}, {"formula", std::move(formula)}});
  return size;
}

Twin TwinGraphs::Input(DType dtype, const Sizes& sizes,
                       absl::FunctionRef<Tensor(const TensorType&, int run)> value) {
  const std::string name = absl::StrCat("x", inputs_.size() / kRuns);
  Twin input{test::Input(name, OpenShape(sizes), dtype)};
  for (int run = 0; run < kRuns; ++run) {
    const std::string own = absl::StrCat(name, "_", run);
    input.fixed[run] = test::Input(own, ShapeIn(run, sizes), dtype);
    inputs_.emplace(own, value(input.fixed[run]->type.tensor, run));
  }
  return input;
}

MaybeTwin TwinGraphs::Both(const Built& open, absl::FunctionRef<Built(int run)> fixed) {
  Twin twin;
  for (int run = 0; run < kRuns; ++run) {
    const Built built = fixed(run);
    if (!built.ok()) return std::nullopt;
    twin.fixed[run] = *built;
  }
  refusal_.Update(open.status());
  if (!open.ok()) return std::nullopt;
  twin.open = *open;
  return twin;
}

MaybeTwin TwinGraphs::Call(std::string_view op, const std::vector<MaybeTwin>& arguments,
                           const graph::Attributes& attributes) {
  std::vector<Built> open;
  std::array<std::vector<Built>, kRuns> fixed;
  for (const MaybeTwin& argument : arguments) {
    if (!argument) return std::nullopt;
    open.emplace_back(argument->open);
    for (int run = 0; run < kRuns; ++run) fixed[run].emplace_back(argument->fixed[run]);
  }
  return Both(build_(op, open, attributes),
              [&](int run) { return build_(op, fixed[run], attributes); });
}

Size TwinGraphs::CountPositive(const Twin& input) {
  Size count;
  for (int run = 0; run < kRuns; ++run) {
    const Tensor& value = inputs_.at(input.fixed[run]->As<graph::Variable>()->name);
    count.at[run] = std::ranges::count_if(value.ToDoubles(), [](double each) { return each > 0; });
  }
  const Built is_positive = build_("less", {ops::Scalar(input.open->dtype(), 0), input.open});
  count.is_open = true;
  count.argument = MakeNode(graph::BuiltinCall{graph::Builtin::kReadExtent},
                            {build_("sum", {build_.Cast(is_positive, kInt64)}).value()},
                            ops::TypeOfExtent(graph::Extent::Symbol()));
  return count;
}

Built TwinGraphs::WithShape(std::string_view op, const Expr& data, const Sizes& sizes) const {
  std::vector<Built> arguments = {data};
  for (const Size& size : sizes) {
    if (size.is_open) arguments.emplace_back(size.argument);
  }
  return build_(op, arguments, {{"shape", OpenShape(sizes)}});
}

MaybeTwin TwinGraphs::Reshape(const MaybeTwin& data, const Sizes& sizes) {
  if (!data) return std::nullopt;
  return Both(WithShape("dyn.reshape", data->open, sizes),
              [&](int run) { return build_.Reshape(data->fixed[run], ShapeIn(run, sizes)); });
}

MaybeTwin TwinGraphs::BroadcastTo(const MaybeTwin& data, const Sizes& sizes) {
  if (!data) return std::nullopt;
  return Both(WithShape("dyn.broadcast_to", data->open, sizes), [&](int run) {
    return build_("broadcast_to", {data->fixed[run]}, {{"shape", ShapeIn(run, sizes)}});
  });
}

MaybeTwin TwinGraphs::Match(const Twin& data, int64_t axis, const Size& size) {
  if (data.size(axis).at != size.at) return std::nullopt;
  return Both(build_("dyn.match", {data.open, ArgumentOf(size)}, {{"axis", axis}}),
              [&](int run) { return data.fixed[run]; });
}

MaybeTwin TwinGraphs::Require(const Twin& data, const Size& size) {
  if (std::ranges::count(size.at, 0) > 0) return std::nullopt;
  return Both(build_("dyn.require", {data.open, ArgumentOf(size)}, {{"message", "it is empty"}}),
              [&](int run) { return data.fixed[run]; });
}

MaybeTwin TwinGraphs::Slice(const Twin& data, int64_t axis, const Size& start, const Size& count,
                            int64_t step) {
  const Built open = build_("dyn.slice", {data.open, ArgumentOf(start), ArgumentOf(count)},
                            {{"axis", axis}, {"step", step}});
  return Both(open, [&](int run) {
    const int64_t first = count.at[run] == 0 ? 0 : start.at[run];
    const int64_t end = first + count.at[run] * step;
    return build_("strided_slice", {data.fixed[run]},
                  {{"begin", Ints{first}},
                   {"end", Ints{end < 0 ? -INT32_MAX : end}},
                   {"strides", Ints{step}},
                   {"axes", Ints{axis}}});
  });
}

MaybeTwin TwinGraphs::Pad(const Twin& data, const Twin& value, int64_t axis, const Size& before,
                          const Size& after) {
  const Built open = build_(
      "dyn.pad", {data.open, value.open, ArgumentOf(before), ArgumentOf(after)}, {{"axis", axis}});
  return Both(open, [&](int run) {
    Ints widths(2 * data.rank());
    widths[2 * axis] = before.at[run];
    widths[2 * axis + 1] = after.at[run];
    return build_("nn.pad", {data.fixed[run], value.fixed[run]}, {{"pad_width", widths}});
  });
}

MaybeTwin TwinGraphs::Ramp(const Size& size) {
  return Both(build_("dyn.ramp", {ArgumentOf(size)}), [&](int run) {
    Ints positions(size.at[run]);
    std::iota(positions.begin(), positions.end(), 0);
    return graph::MakeLiteral(Tensor::FromInts({kInt64, {size.at[run]}}, positions));
  });
}

MaybeTwin TwinGraphs::Value(const Size& size) {
  return Both(build_("dyn.value", {ArgumentOf(size)}), [&](int run) {
    return graph::MakeLiteral(Tensor::FromInts({kInt64, {}}, {size.at[run]}));
  });
}

}  // namespace tenon::test
