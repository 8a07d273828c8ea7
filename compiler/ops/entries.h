#ifndef TENON_COMPILER_OPS_ENTRIES_H_
#define TENON_COMPILER_OPS_ENTRIES_H_

// Heaps and sorting, for the loops of the operators that put elements in order.
//
// What is ordered is an entry: an element's key and its position, as unsigned words that are
// compared in turn. No two entries are equal, so every algorithm gives the one stable order.

#include <cstdint>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "compiler/graph/op.h"
#include "compiler/ops/loop_writer.h"

namespace tenon::ops {

using Entry = loop::Exprs;

// Requires that an entry can hold any position below `length`.
absl::Status RequireSortable(const graph::TypeQuery& query, const loop::Expr& length);

// A uint32, or for a number of 64 bits a uint64, that ascends as the number does, or else descends.
// NaN is above every number, and the two zeros are equal.
loop::Expr KeyOf(const loop::Expr& number, bool ascends);

// Whether `a` comes before `b`.
loop::Expr Precedes(const Entry& a, const Entry& b);

// Consecutive entries in a buffer. The methods add their statements to `code`.
class Entries {
 public:
  using Expr = loop::Expr;
  // As Precedes. It may add statements.
  using Order = absl::FunctionRef<Expr(const Entry& a, const Entry& b)>;

  Entries(LoopWriter& code, loop::Buffer buffer, Expr start, int64_t words)
      : code_(code), buffer_(std::move(buffer)), start_(std::move(start)), words_(words) {}

  Entry Get(const Expr& slot) const;
  void Set(const Expr& slot, const Entry& entry) const;

  // A merge sort of the first `count`. It overwrites the `count` slots after them.
  void Sort(const Expr& count, Order precedes = Precedes) const;

  // Makes a heap of the first `count`, with the entry that comes last in slot 0. It takes linear
  // time.
  void MakeHeap(const Expr& count) const;
  // Puts `entry` in place of that one. `levels` is at least the heap's height: see BitLength.
  void ReplaceTop(const Entry& entry, const Expr& count, const Expr& levels) const {
    Sink(entry, 0, count, levels - 1);
  }

 private:
  void Sink(const Entry& entry, const Expr& from, const Expr& count, const Expr& steps) const;
  void MergeEqualRuns(const Expr& from, const Expr& to, const Expr& run, Order precedes) const;
  void MergeRuns(const Expr& from, const Expr& to, const Expr& first, const Expr& both,
                 Order precedes) const;

  LoopWriter& code_;
  loop::Buffer buffer_;
  Expr start_;
  int64_t words_;
};

// The number of binary digits of a count, which is 0 for any count below 1.
loop::Expr BitLength(LoopWriter& code, const loop::Expr& count);

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_ENTRIES_H_
