// Counting, sorting and searching.
//
// A kernel cannot allocate memory of an open size, so a sort is two operators.
// The result of the first is its working memory, a row of entries (see
// entries.h) for each line that it sorts. The second reads the positions out of
// that.

#include <cstdint>
#include <utility>

#include "base/status.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/entries.h"
#include "compiler/ops/extents.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::ComputeQuery;
using graph::Fusion;
using graph::SymbolicType;
using graph::TypeQuery;
using loop::BinaryOp;
using loop::Buffer;
using loop::Expr;
using loop::Exprs;
using loop::kIndex;

absl::StatusOr<SymbolicType> InferRamp(const TypeQuery& query) {
  const SymbolicType& start = query.arguments[0];
  if (start.rank() != 0 || !start.dtype.is_integer())
    return InputError("its start must be a scalar integer");
  return SymbolicType{start.dtype, {query.attributes.Int("length")}};
}

te::Tensor ComputeRamp(const ComputeQuery& query) {
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    return query.arguments[0]({}) + Cast(query.dtype, index[0]);
  });
}

// A key of 32 bits shares a word with its position.
int64_t WordsFor(DType dtype) { return dtype.bytes() == 8 ? 2 : 1; }

Entry EntryOf(const Expr& key, const Expr& position) {
  if (key->dtype == kUInt64) return {key, Cast(kUInt64, position)};
  return {Or(Binary(BinaryOp::kShiftLeft, Cast(kUInt64, key), loop::IntConstant(kUInt64, 32)),
             Cast(kUInt64, position))};
}

Expr PositionIn(const Expr& last_word) { return Cast(kIndex, Cast(kUInt32, last_word)); }

// How many entries are sorted, to find the first `wanted`. A heap pays only if
// it drops most.
Expr SortedCount(const Expr& length, const Expr& wanted) {
  return Select(Lt(wanted * 6, length), wanted, length);
}

// sort.topk(data, k) gives [line, slot, word].
absl::StatusOr<SymbolicType> InferSelect(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[0];
  const Lines lines(data.shape, query.attributes.Int("axis"));
  TENON_ASSIGN_OR_RETURN(const Expr wanted, ExtentIn(query.arguments[1]));
  TENON_RETURN_IF_ERROR(
      query.Require(Le(wanted, lines.length), "its k is more than the length of its axis"));
  TENON_RETURN_IF_ERROR(RequireSortable(query, lines.length));
  return SymbolicType{kUInt64,
                      {lines.count(), SortedCount(lines.length, wanted) * 2, WordsFor(data.dtype)}};
}

// A heap holds the best entries so far. Whole vectors of elements are compared
// with the worst of those, and most are no better.
loop::Stmt SelectAndSort(const ComputeQuery& query, const Buffer& result) {
  const te::Tensor& data = query.arguments[0];
  const Lines lines(data->shape, query.attributes.Int("axis"));
  const bool ascends = query.attributes.Flag("is_ascend");
  const int64_t words = WordsFor(data->dtype);
  constexpr int64_t kRun = 64;
  LoopWriter code;
  code.Parallel("line", lines.count(), [&](const Expr& line) {
    const Expr first = code.Let("first", lines.Position(line, 0));
    const auto element = [&](const Expr& i) {
      return Cast(data->dtype.is_half() ? kFloat32 : data->dtype, data({first + i * lines.inner}));
    };
    const auto entry = [&](const Expr& i) { return EntryOf(KeyOf(element(i), ascends), i); };
    const Expr count = code.Let("count", SortedCount(lines.length, query.arguments[1]->shape[1]));
    const Entries best(code, result, line * query.shape[1] * words, words);
    code.For("i", count, [&](const Expr& i) { best.Set(i, entry(i)); });

    code.If(And(Lt(0, count), Lt(count, lines.length)), [&] {
      best.MakeHeap(count);
      const Expr levels = BitLength(code, count);
      const auto worst_element = [&] { return element(PositionIn(best.Get(0).back())); };
      const Cell worst = code.Local("worst", worst_element());
      // True of NaN too, which the entries then decide.
      const auto may_enter = [&](const Expr& i) {
        return Not(ascends ? Le(*worst, element(i)) : Le(element(i), *worst));
      };
      code.For("run", CeilDiv(lines.length - count, kRun), [&](const Expr& run) {
        const Expr start = code.Let("start", count + run * kRun);
        const Cell steps = code.Local("steps", Min(lines.length - start, kRun));
        code.If(Eq(*steps, kRun), [&] {
          const Expr any = code.Any(kRun, words == 2 ? kUInt64 : kUInt32,
                                    [&](const Expr& i) { return may_enter(start + i); });
          code.Set(steps, Select(any, kRun, 0));
        });
        code.For("i", *steps, [&](const Expr& i) {
          code.If(may_enter(start + i), [&] {
            const Entry candidate = entry(start + i);
            code.If(Precedes(candidate, best.Get(0)), [&] {
              best.ReplaceTop(candidate, count, levels);
              code.Set(worst, worst_element());
            });
          });
        });
      });
    });
    best.Sort(count);
  });
  return std::move(code).Finish();
}

// sort.positions(entries, data, k) has the shape of the data, but for k along
// the axis.
absl::StatusOr<SymbolicType> InferPositions(const TypeQuery& query) {
  Exprs shape = query.arguments[1].shape;
  TENON_ASSIGN_OR_RETURN(shape[query.attributes.Int("axis")], ExtentIn(query.arguments[2]));
  return SymbolicType{kInt64, shape};
}

te::Tensor ComputePositions(const ComputeQuery& query) {
  const te::Tensor& entries = query.arguments[0];
  const int64_t axis = query.attributes.Int("axis");
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    Expr line = 0;
    for (int64_t i = 0; i < std::ssize(index); ++i) {
      if (i != axis) line = line * query.shape[i] + index[i];
    }
    return PositionIn(entries({line, index[axis], entries->shape[2] - 1}));
  });
}

absl::StatusOr<SymbolicType> InferSortRows(const TypeQuery& query) {
  const Expr& count = query.arguments[0].shape[0];
  TENON_RETURN_IF_ERROR(RequireSortable(query, count));
  return SymbolicType{kUInt64, {1, count * 2, 1}};
}

// An entry is only a row's position.
loop::Stmt SortRows(const ComputeQuery& query, const Buffer& result) {
  const te::Tensor& data = query.arguments[0];
  LoopWriter code;
  const auto precedes = [&](const Entry& a, const Entry& b) {
    const Cell verdict = code.Local("verdict", Precedes(a, b));
    code.For("step", data->shape[1], [&](const Expr& step) {
      const auto key = [&](const Entry& row) {
        return KeyOf(data({PositionIn(row[0]), data->shape[1] - 1 - step}),
                     /*ascends=*/true);
      };
      const Expr x = key(a);
      const Expr y = key(b);
      code.Set(verdict, Select(Eq(x, y), *verdict, Lt(x, y)));
    });
    return *verdict;
  };
  code.Parallel("alone", 1, [&](const Expr& /*zero*/) {
    const Entries rows(code, result, 0, 1);
    code.For("i", data->shape[0], [&](const Expr& i) { rows.Set(i, {Cast(kUInt64, i)}); });
    rows.Sort(data->shape[0], precedes);
  });
  return std::move(code).Finish();
}

Built ExtentOfAxis(const Builder& build, const graph::Expr& data, int64_t axis) {
  return build("extent", {data}, {{"axes", Ints{axis}}});
}

// With no second argument, it gives all the positions.
Built FirstInOrder(const graph::Exprs& arguments, const graph::Attributes& attributes,
                   const graph::Origin& origin) {
  const Builder build(origin);
  const graph::Expr& data = arguments[0];
  if (data->dtype().is_bool()) return InputError("it takes numbers");
  TENON_ASSIGN_OR_RETURN(const int64_t axis, NormalAxis(attributes.Int("axis"), data->rank()));
  TENON_ASSIGN_OR_RETURN(const DType dtype, ParseDType(attributes.Text("dtype")));
  const Built count = arguments.size() > 1 ? arguments[1] : ExtentOfAxis(build, data, axis);
  const Built entries = build("sort.topk", {data, count},
                              {{"axis", axis}, {"is_ascend", attributes.Flag("is_ascend")}});
  return build.Cast(build("sort.positions", {entries, data, count}, {{"axis", axis}}), dtype);
}

Built ArgsortRows(const graph::Exprs& arguments, const graph::Attributes& /*attributes*/,
                  const graph::Origin& origin) {
  const Builder build(origin);
  const graph::Expr& data = arguments[0];
  if (data->dtype().is_bool() || data->rank() != 2)
    return InputError("it takes a matrix of numbers");
  const Built count = ExtentOfAxis(build, data, 0);
  const graph::Expr vector = graph::MakeLiteral(Tensor({kUInt8, {0}}));
  return build("sort.positions", {build("sort.rows", {data}), vector, count}, {{"axis", 0}});
}

absl::StatusOr<SymbolicType> InferSearch(const TypeQuery& query) {
  const SymbolicType& sorted = query.arguments[0];
  const SymbolicType& values = query.arguments[1];
  TENON_RETURN_IF_ERROR(RequireOneDType(query.arguments));
  if (sorted.dtype.is_bool() || sorted.rank() != 2 || values.rank() != 2)
    return InputError("it takes two matrices of numbers");
  TENON_RETURN_IF_ERROR(query.Require(Same(sorted.shape[0], values.shape[0]),
                                      "its arguments must have one number of rows"));
  return SymbolicType{kInt64, values.shape};
}

// For each value, how many elements of its row of the first argument are no
// greater.
loop::Stmt Search(const ComputeQuery& query, const Buffer& result) {
  const te::Tensor& sorted = query.arguments[0];
  const Expr& length = sorted->shape[1];
  LoopWriter code;
  const Expr bits = BitLength(code, length);
  code.Parallel("value", Product(query.shape), [&](const Expr& value) {
    const Expr row = code.Let("row", FloorDiv(value, query.shape[1]));
    const Cell count = code.Local("count", 0);
    code.For("bit", bits, [&](const Expr& bit) {
      const Expr more = Min(*count + Binary(BinaryOp::kShiftLeft, 1, bits - 1 - bit), length);
      code.Set(count,
               Select(Le(sorted({row, more - 1}), query.arguments[1]({value})), more, *count));
    });
    code.Store(result, value, *count);
  });
  return std::move(code).Finish();
}

}  // namespace

std::vector<graph::Op> OrderingOps() {
  return {
      {
          .name = "ramp",
          .arity = 1,
          .fusion = Fusion::kInjective,
          .attributes = {{"length", 0, true}},
          .infer = InferRamp,
          .compute = ComputeRamp,
      },
      {
          .name = "argsort",
          .arity = 1,
          .fusion = Fusion::kOpaque,
          .attributes = {{"axis", -1}, {"is_ascend", true}, {"dtype", "int32"}},
          .expand = FirstInOrder,
      },
      {
          .name = "argtopk",
          .arity = 2,
          .fusion = Fusion::kOpaque,
          .attributes = {{"axis", -1}, {"is_ascend", false}, {"dtype", "int32"}},
          .expand = FirstInOrder,
          .data_arguments = 1,
      },
      {
          .name = "argsort_rows",
          .arity = 1,
          .fusion = Fusion::kOpaque,
          .expand = ArgsortRows,
      },
      {
          .name = "search_sorted",
          .arity = 2,
          .fusion = Fusion::kOpaque,
          .infer = InferSearch,
          .loops = Search,
      },
      {
          .name = "sort.topk",
          .arity = 2,
          .fusion = Fusion::kOpaque,
          .attributes = {{"axis", 0}, {"is_ascend", true}},
          .infer = InferSelect,
          .loops = SelectAndSort,
          .data_arguments = 1,
          .internal = true,
      },
      {
          .name = "sort.rows",
          .arity = 1,
          .fusion = Fusion::kOpaque,
          .infer = InferSortRows,
          .loops = SortRows,
          .internal = true,
      },
      {
          .name = "sort.positions",
          .arity = 3,
          .fusion = Fusion::kInjective,
          .attributes = {{"axis", 0}},
          .infer = InferPositions,
          .compute = ComputePositions,
          .data_arguments = 1,
          .internal = true,
      },
  };
}

}  // namespace tenon::ops
