// A packed sequence is the tuple ((elements, table, axes...),). Each axis is a variable whose type
// has the common extent, or else is an empty tuple.

#include "compiler/onnx/packed_sequence.h"

#include <algorithm>
#include <span>

#include "base/status.h"
#include "compiler/ops/extents.h"

namespace tenon::onnx_import {
namespace {

using graph::Exprs;
using graph::MakeTuple;

bool IsWrapped(const Expr& value) {
  return value->Is<graph::Tuple>() && value->operands.size() == 1 &&
         value->operands[0]->Is<graph::Tuple>();
}

bool AreAlike(const Expr& a, const Expr& b) {
  return a->dtype() == b->dtype() && a->rank() == b->rank();
}

Value Flat(const Value& tensor) { return tensor.Reshape({tensor.count()}); }

Value RowOfTable(const Extent& start, const Value& tensor) {
  Extents row = tensor.shape();
  row.insert(row.begin(), start);
  return tensor.composer().Vector(row).Unsqueeze(0);
}

absl::Status CheckFits(const Value& tensor, DType dtype, int64_t rank) {
  if (tensor.dtype() != dtype)
    return InputError("a sequence of ", dtype, " cannot hold ", tensor.expr()->type);
  if (tensor.rank() == rank) return absl::OkStatus();
  return Unsupported("a sequence that changes at run time must have tensors of one rank, and has ",
                     rank, " and ", tensor.rank());
}

}  // namespace

Expr Nothing() { return MakeTuple({MakeTuple({})}); }
bool IsNothing(const Expr& value) { return IsWrapped(value) && !IsPacked(value); }
bool IsListed(const Expr& value) { return value->Is<graph::Tuple>() && !IsWrapped(value); }
bool IsPacked(const Expr& value) {
  return IsWrapped(value) && !value->operands[0]->operands.empty();
}

std::string Describe(const Expr& value) {
  if (value->type.is_tensor()) return value->type.ToString();
  return IsNothing(value) ? "an empty optional" : "a sequence";
}

Value AppendRows(const Value& rows, const Value& more) {
  Composer& composer = rows.composer();
  Extents shape = more.shape();
  const Extent length = rows.extent(0) + more.extent(0);
  if (rows.extent(0) == 0 || !composer.status().ok()) return more;
  if (!length.is_open()) return Concatenate({rows, more}, 0);
  shape[0] = length;
  return composer.Keep(MakeNode(graph::BuiltinCall{graph::Builtin::kAppend},
                                {rows.expr(), more.expr()}, graph::Type::Of(more.dtype(), shape),
                                composer.build().origin()));
}

PackedSequence PackedSequence::Of(const Value& sequence) {
  Composer& composer = sequence.composer();
  const Exprs& parts = sequence.expr()->operands;
  if (IsPacked(sequence.expr())) {
    const Exprs& fields = parts[0]->operands;
    Common common;
    for (const Expr& axis : std::span(fields).subspan(2))
      common.push_back(axis->type.is_tensor() ? std::optional(axis->extents()[1]) : std::nullopt);
    return {composer.Keep(fields[0]), composer.Keep(fields[1]), common};
  }
  const Extents first = parts[0]->extents();
  PackedSequence packed = Empty(composer, parts[0]->dtype(), {first.begin(), first.end()});
  Values elements;
  Values rows;
  Extent start = 0;
  for (const Expr& part : parts) {
    const Value tensor = composer.Keep(part);
    packed.common_ = packed.CommonWith(tensor);
    elements.push_back(Flat(tensor));
    rows.push_back(RowOfTable(start, tensor));
    start = start + tensor.count();
  }
  return {Concatenate(elements, 0), Concatenate(rows, 0), packed.common_};
}

PackedSequence PackedSequence::Empty(Composer& composer, DType dtype, Common common) {
  const int64_t width = 1 + std::ssize(common);
  return {composer.Table(dtype, {0}, {}), composer.Table({0, width}, {}), std::move(common)};
}

PackedSequence PackedSequence::OfRows(const Value& rows) {
  Composer& composer = rows.composer();
  const Extent length = rows.extent(0);
  if (!composer.status().ok()) return Empty(composer, rows.dtype(), {});
  const Extents shape(rows.shape().begin() + 1, rows.shape().end());
  const Value starts = (composer.Ramp(length) * Product(shape)).Widen(1);
  const Value shapes = composer.Vector(shape).Broadcast({length, shape.size()});
  return {Flat(rows), Concatenate({starts, shapes}, 1), {shape.begin(), shape.end()}};
}

Value PackedSequence::AsValue() const {
  Exprs fields = {elements_.expr(), table_.expr()};
  for (const std::optional<Extent>& extent : common_) {
    fields.push_back(extent ? MakeNode(graph::Variable{"axis"}, {}, ops::TypeOfExtent(*extent))
                            : MakeTuple({}));
  }
  return {composer(), MakeTuple({MakeTuple(std::move(fields))})};
}

std::optional<Value> PackedSequence::AsRows() const {
  Extents shape = {length()};
  for (const std::optional<Extent>& extent : common_) {
    if (!extent) return std::nullopt;
    shape.push_back(*extent);
  }
  return elements_.Reshape(shape);
}

// The position is a vector, and so is no part of the kernel.
Value PackedSequence::At(const Value& position) const {
  const auto row_of = [&](const Value& rows) {
    return rows.Apply("take", {position.Reshape({1})}, {{"axis", 0}}).Squeeze(0);
  };
  if (const std::optional<Value> rows = AsRows()) return row_of(*rows);
  const Value row = row_of(table_);
  Extents shape;
  for (const std::optional<Extent>& extent : common_)
    shape.push_back(extent ? *extent : row.At(0, 1 + shape.size()).AsExtent());
  return elements_.Part(0, row.At(0, 0).AsExtent(), Product(shape)).Reshape(shape);
}

PackedSequence PackedSequence::Append(const Value& tensor) const {
  const Common common = CommonWith(tensor);
  return {AppendRows(elements_, Flat(tensor)),
          AppendRows(table_, RowOfTable(elements_.extent(0), tensor)), common};
}

PackedSequence PackedSequence::Insert(const Value& position, const Value& tensor) const {
  return Splice(position, tensor);
}

PackedSequence PackedSequence::Erase(const Value& position) const {
  return Splice(position, std::nullopt);
}

PackedSequence::Common PackedSequence::CommonWith(const Value& tensor) const {
  composer().Fail(CheckFits(tensor, elements_.dtype(), std::ssize(common_)));
  Common common = common_;
  for (int64_t axis = 0; axis < std::ssize(common); ++axis) {
    if (common[axis] != tensor.extent(axis)) common[axis].reset();
  }
  return common;
}

PackedSequence PackedSequence::Splice(const Value& position,
                                      const std::optional<Value>& tensor) const {
  const int64_t erased = tensor ? 0 : 1;
  const Extent given = position.AsExtent(Sign::kAny);
  const Extent wanted = given + length() * IsLess(given, 0);
  const Extent place = Max(Min(wanted, length() - erased), 0);
  const Value table = table_.Require(IsEqual(place, wanted) * IsLess(place, length() + 1 - erased),
                                     "the sequence has no such position");
  const Extent total = elements_.extent(0);
  const Value starts = Concatenate({table.At(1, 0), composer().Vector({total})}, 0);
  const Extent start = starts.At(0, place).AsExtent();
  const Extent end = tensor ? start : starts.Take(0, composer().Integer(place + 1)).AsExtent();
  Extents shift(1 + common_.size(), 0);
  shift[0] = tensor ? tensor->count() : start - end;

  const Extent next = Min(place + erased, length());
  Values elements = {elements_.Part(0, 0, start), elements_.Part(0, end, Max(total - end, 0))};
  Values rows = {table.Part(0, 0, place),
                 table.Part(0, next, Max(length() - next, 0)) + composer().Vector(shift)};
  if (tensor) {
    elements.insert(elements.begin() + 1, Flat(*tensor));
    rows.insert(rows.begin() + 1, RowOfTable(start, *tensor));
  }
  const Common common = tensor ? CommonWith(*tensor) : common_;
  return {Concatenate(elements, 0),
          Concatenate(rows, 0).WithExtent(0, Max(length() + 1 - 2 * erased, 0)), common};
}

Value Covering(const Value& value, const Value& other, int64_t time) {
  const Expr& a = value.expr();
  const Expr& b = other.expr();
  Composer& composer = value.composer();
  if (!IsSequence(a) || !IsSequence(b)) {
    const bool meet =
        a->type.is_tensor() && b->type.is_tensor() ? AreAlike(a, b) : IsNothing(a) && IsNothing(b);
    if (!meet) {
      composer.Fail(Unsupported("the data decides between ", Describe(a), " and ", Describe(b),
                                ", which must be of one kind, dtype and rank"));
    }
    return value;
  }
  if (IsListed(a) && IsListed(b) && std::ranges::equal(a->operands, b->operands, AreAlike))
    return value;

  // An empty list has no say in the form.
  const PackedSequence own = PackedSequence::Of(a->operands.empty() ? other : value);
  const PackedSequence theirs = b->operands.empty() ? own : PackedSequence::Of(other);
  PackedSequence::Common common = own.common();
  if (own.elements().dtype() != theirs.elements().dtype() ||
      common.size() != theirs.common().size()) {
    composer.Fail(Unsupported("the data decides between sequences of different dtypes or ranks"));
    return value;
  }
  for (size_t axis = 0; axis < common.size(); ++axis) {
    if (common[axis] != theirs.common()[axis] ||
        !composer.extents().IsOlder(common[axis].value_or(0), time))
      common[axis].reset();
  }
  if (IsPacked(a) && common == own.common()) return value;
  return (a->operands.empty() ? PackedSequence::Empty(composer, own.elements().dtype(), common)
                              : PackedSequence(own.elements(), own.table(), common))
      .AsValue();
}

Values Flatten(const Values& values) {
  Values tensors;
  for (const Value& value : values) {
    const Expr& expr = value.expr();
    if (expr->type.is_tensor()) {
      tensors.push_back(value);
    } else if (IsPacked(expr)) {
      const PackedSequence packed = PackedSequence::Of(value);
      tensors.insert(tensors.end(), {packed.elements(), packed.table()});
    } else if (IsListed(expr)) {
      for (const Expr& tensor : expr->operands) tensors.push_back(value.composer().Keep(tensor));
    }
  }
  return tensors;
}

Values Unflatten(const Values& like, const Values& tensors) {
  Values values;
  auto next = tensors.begin();
  for (const Value& value : like) {
    const Expr& expr = value.expr();
    const auto first = next;
    next += std::ssize(Flatten({value}));
    if (expr->type.is_tensor()) {
      values.push_back(*first);
    } else if (IsPacked(expr)) {
      values.push_back(
          PackedSequence(first[0], first[1], PackedSequence::Of(value).common()).AsValue());
    } else {
      values.emplace_back(value.composer(),
                          IsListed(expr) ? MakeTuple(ExprsOf({first, next})) : expr);
    }
  }
  return values;
}

}  // namespace tenon::onnx_import
