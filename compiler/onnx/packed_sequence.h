#ifndef TENON_COMPILER_ONNX_PACKED_SEQUENCE_H_
#define TENON_COMPILER_ONNX_PACKED_SEQUENCE_H_

// ONNX's sequences as values of the importer.
//
// A listed sequence is a tuple of its tensors. One whose length or order is known only at run time
// is packed into two tensors. Neither reaches the graph as such: only the tensors do.

#include <optional>
#include <utility>
#include <vector>

#include "compiler/onnx/value.h"

namespace tenon::onnx_import {

// An optional that is empty. One that is not is simply its content.
Expr Nothing();
bool IsNothing(const Expr& value);

bool IsListed(const Expr& value);
bool IsPacked(const Expr& value);
inline bool IsSequence(const Expr& value) { return IsListed(value) || IsPacked(value); }

// "a sequence", "Tensor[(2), float32]".
std::string Describe(const Expr& value);

// As Concatenate along the first axis, but a chain of these takes linear time. The other extents of
// `rows` do not matter if it has no row.
Value AppendRows(const Value& rows, const Value& more);

// Tensors of one dtype and rank. Errors go to the composer, as for a Value.
class PackedSequence {
 public:
  // For each axis, the extent that all the tensors are known to have.
  using Common = std::vector<std::optional<Extent>>;

  // `elements` is a vector of all the tensors' elements, in order and without gaps. `table` has a
  // row of int64 for each tensor: where it starts, and then its shape.
  PackedSequence(Value elements, Value table, Common common)
      : elements_(std::move(elements)), table_(std::move(table)), common_(std::move(common)) {}

  // A sequence that is packed, or is listed and not empty.
  static PackedSequence Of(const Value& sequence);
  static PackedSequence Empty(Composer& composer, DType dtype, Common common);
  // Each position along the first axis is a tensor.
  static PackedSequence OfRows(const Value& rows);

  Value AsValue() const;

  const Value& elements() const { return elements_; }
  const Value& table() const { return table_; }
  const Common& common() const { return common_; }
  Extent length() const { return table_.extent(0); }

  // The tensors along a new first axis, if they are known to have one shape.
  std::optional<Value> AsRows() const;

  // A position is an integer scalar, and counts from the end if it is negative.
  Value At(const Value& position) const;
  PackedSequence Append(const Value& tensor) const;
  PackedSequence Insert(const Value& position, const Value& tensor) const;
  PackedSequence Erase(const Value& position) const;

 private:
  Composer& composer() const { return elements_.composer(); }
  // What is still common once `tensor` is among them.
  Common CommonWith(const Value& tensor) const;
  // The same, with `tensor` at a position, or else without the one that is there.
  PackedSequence Splice(const Value& position, const std::optional<Value>& tensor) const;

  Value elements_;
  Value table_;
  Common common_;
};

// `value` in a form that `other` can take too, where a branch or a loop gives either. That is
// `value` itself if it has such a form. The form has only symbols that are older than `time`.
Value Covering(const Value& value, const Value& other, int64_t time);

// The tensors of which values consist, in order.
Values Flatten(const Values& values);
// Values of the forms that `like` has, which consist of `tensors`.
Values Unflatten(const Values& like, const Values& tensors);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_PACKED_SEQUENCE_H_
