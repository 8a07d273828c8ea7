#include "compiler/ops/entries.h"

namespace tenon::ops {
namespace {

using loop::BinaryOp;
using loop::Expr;
using loop::IntConstant;
using loop::kIndex;

Expr PowerOfTwo(const Expr& exponent) { return Binary(BinaryOp::kShiftLeft, 1, exponent); }

Entry Choose(const Expr& condition, const Entry& a, const Entry& b) {
  Entry chosen;
  for (size_t word = 0; word < a.size(); ++word)
    chosen.push_back(Select(condition, a[word], b[word]));
  return chosen;
}

}  // namespace

absl::Status RequireSortable(const graph::TypeQuery& query, const Expr& length) {
  return query.Require(Le(length, int64_t{UINT32_MAX}), "it can order at most ", UINT32_MAX,
                       " elements");
}

Expr KeyOf(const Expr& number, bool ascends) {
  const bool is_wide = number->dtype.bytes() == 8;
  const DType word = is_wide ? kUInt64 : kUInt32;
  const Expr ones = IntConstant(word, -1);
  const Expr top_bit = IntConstant(word, is_wide ? INT64_MIN : int64_t{1} << 31);
  Expr key = Cast(word, number);
  if (number->dtype.is_float()) {
    const Expr real = Cast(is_wide ? kFloat64 : kFloat32, number);
    const Expr size = Reinterpret(word, Abs(real));
    key = Select(Lt(real, Like(real, 0)), top_bit - size, top_bit + size);
    key = Select(Ne(real, real), ones, key);
  } else if (number->dtype.is_signed()) {
    key = Binary(BinaryOp::kXor, key, top_bit);
  }
  return ascends ? key : Binary(BinaryOp::kXor, key, ones);
}

Expr Precedes(const Entry& a, const Entry& b) {
  Expr precedes = Lt(a.back(), b.back());
  for (size_t word = a.size() - 1; word-- > 0;)
    precedes = Or(Lt(a[word], b[word]), And(Eq(a[word], b[word]), precedes));
  return precedes;
}

Expr BitLength(LoopWriter& code, const Expr& count) {
  const Expr number = code.Let("number", count);
  Expr length = 0;
  for (int64_t step = 32; step > 0; step /= 2) {
    length = code.Let("length",
                      Select(Le(PowerOfTwo(length + (step - 1)), number), length + step, length));
  }
  return length;
}

Entry Entries::Get(const Expr& slot) const {
  Entry entry;
  for (int64_t word = 0; word < words_; ++word)
    entry.push_back(code_.Let("word", At(buffer_, start_ + slot * words_ + word)));
  return entry;
}

void Entries::Set(const Expr& slot, const Entry& entry) const {
  for (int64_t word = 0; word < words_; ++word)
    code_.Store(buffer_, start_ + slot * words_ + word, entry[word]);
}

// Each pass doubles the sorted runs, and moves them to the other half of the room.
void Entries::Sort(const Expr& count, Order precedes) const {
  const Expr passes = BitLength(code_, count - 1);
  code_.For("pass", passes, [&](const Expr& pass) {
    const Expr run = code_.Let("run", PowerOfTwo(pass));
    const Expr from = code_.Let("from", FloorMod(pass, 2) * count);
    const Expr to = count - from;
    const Expr pairs = code_.Let("pairs", Binary(BinaryOp::kShiftRight, count, pass + 1));
    code_.For("pair", pairs, [&](const Expr& pair) {
      MergeEqualRuns(from + pair * run * 2, to + pair * run * 2, run, precedes);
    });
    const Expr done = code_.Let("done", pairs * run * 2);
    MergeRuns(from + done, to + done, Min(run, count - done), count - done, precedes);
  });
  code_.For("i", FloorMod(passes, 2) * count, [&](const Expr& i) { Set(i, Get(count + i)); });
}

// From both ends at once. Neither can run out, and the two chains of loads overlap in time.
void Entries::MergeEqualRuns(const Expr& from, const Expr& to, const Expr& run,
                             Order precedes) const {
  const Cell left_front = code_.Local("left_front", from);
  const Cell right_front = code_.Local("right_front", from + run);
  const Cell left_back = code_.Local("left_back", from + run - 1);
  const Cell right_back = code_.Local("right_back", from + run * 2 - 1);
  code_.For("step", run, [&](const Expr& step) {
    const Entry a = Get(*left_front);
    const Entry b = Get(*right_front);
    const Entry c = Get(*left_back);
    const Entry d = Get(*right_back);
    const Expr takes_a = code_.Let("takes_a", precedes(a, b));
    const Expr takes_d = code_.Let("takes_d", precedes(c, d));
    Set(to + step, Choose(takes_a, a, b));
    Set(to + run * 2 - 1 - step, Choose(takes_d, d, c));
    code_.Set(left_front, *left_front + Cast(kIndex, takes_a));
    code_.Set(right_front, *right_front + 1 - Cast(kIndex, takes_a));
    code_.Set(left_back, *left_back - 1 + Cast(kIndex, takes_d));
    code_.Set(right_back, *right_back - Cast(kIndex, takes_d));
  });
}

// The first run has `first` entries, and the two together have `both`.
void Entries::MergeRuns(const Expr& from, const Expr& to, const Expr& first, const Expr& both,
                        Order precedes) const {
  const Cell left = code_.Local("left", 0);
  code_.For("step", both, [&](const Expr& step) {
    const Expr right = code_.Let("right", first + step - *left);
    const Entry a = Get(from + Min(*left, both - 1));
    const Entry b = Get(from + Min(right, both - 1));
    const Expr is_less = precedes(a, b);
    const Expr takes_a = code_.Let("takes_a", And(Lt(*left, first), Or(Le(both, right), is_less)));
    Set(to + step, Choose(takes_a, a, b));
    code_.Set(left, *left + Cast(kIndex, takes_a));
  });
}

void Entries::MakeHeap(const Expr& count) const {
  const Expr height = BitLength(code_, count);
  code_.For("above", height - 1, [&](const Expr& above) {
    const Expr width = code_.Let("width", PowerOfTwo(height - 2 - above));
    code_.For("node", width, [&](const Expr& node) {
      const Expr slot = width - 1 + node;
      Sink(Get(slot), slot, count, above + 1);
    });
  });
}

// It has no branch to mispredict: once the entry has found its place, the steps change nothing.
void Entries::Sink(const Entry& entry, const Expr& from, const Expr& count,
                   const Expr& steps) const {
  const Cell place = code_.Local("place", from);
  code_.For("level", steps, [&](const Expr& /*level*/) {
    const Expr here = code_.Let("here", *place);
    const Expr left = code_.Let("left", Min(here * 2 + 1, count - 1));
    const Entry a = Get(left);
    const Entry b = Get(Min(left + 1, count - 1));
    const Expr takes_b = code_.Let("takes_b", Precedes(a, b));
    const Entry child = Choose(takes_b, b, a);
    const Expr sinks = code_.Let("sinks", And(Lt(here * 2 + 1, count), Precedes(entry, child)));
    Set(here, Choose(sinks, child, entry));
    code_.Set(place, here + (left + Cast(kIndex, takes_b) - here) * Cast(kIndex, sinks));
  });
  Set(code_.Let("slot", *place), entry);
}

}  // namespace tenon::ops
