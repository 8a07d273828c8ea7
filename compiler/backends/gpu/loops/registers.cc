// An index is read as a number of several digits. If some of its digits name the thread, in the
// same way at every access, then no element is touched by two, and the other digits index its own
// part:
//
//   sums[(ty * 4 + row) * 64 + tx * 4 + column]   ->   sums[row * 4 + column]
//
// Where Cooperate made the parts, it has said where each starts, and nothing needs a proof.

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "compiler/backends/gpu/loops/passes.h"
#include "compiler/loop/fold.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

// The thread loops around a statement, by axis.
struct Threads {
  Exprs variables = {Variable("x"), Variable("y"), Variable("z")};
  std::array<int64_t, 3> extents = {1, 1, 1};
};

class Divider {
 public:
  // `known` may be null.
  Divider(Buffer whole, const GpuSizes& sizes, const ThreadPart* known)
      : whole_(std::move(whole)), sizes_(sizes), known_(known) {}

  // The allocation of each thread's part, around `body`. Null if there are no such parts.
  Stmt Run(const Stmt& body) {
    const Stmt divided = Divide(body, Simplifier(), Threads());
    if (failed_ || part_ == nullptr || (known_ == nullptr && !TellsThreadsApart())) return nullptr;
    return Allocate(part_, divided);
  }

 private:
  Stmt Divide(const Stmt& statement, const Simplifier& facts, Threads threads) {
    const auto divide = [&](const Expr& expr) {
      return Rewrite(expr, [&](const Expr& node) {
        if (node->buffer != whole_) return node;
        const Expr index = IndexInPart(node->operands[0], facts, threads);
        return failed_ ? node : Load(part_, {index});
      });
    };
    Exprs operands;
    for (const Expr& operand : statement->operands) operands.push_back(divide(operand));
    if (statement->buffer == whole_) {
      const Expr index = IndexInPart(operands[0], facts, threads);
      failed_ = failed_ || statement->kind != StmtKind::kStore;
      return failed_ ? statement : Store(part_, {index}, operands[1]);
    }
    if (const int axis = GpuAxisOf(statement).value_or(0); axis >= kFirstThreadAxis) {
      const int64_t extent = AsInt(statement->operands[0]).value_or(INT64_MAX);
      threads.variables[axis - kFirstThreadAxis] = statement->variable;
      threads.extents[axis - kFirstThreadAxis] = extent <= sizes_[axis] ? extent : 0;
    }
    Stmts children;
    for (const Stmt& child : statement->children) {
      children.push_back(
          Divide(child, children.empty() ? facts.Within(statement) : facts, threads));
    }
    return WithParts(statement, std::move(operands), std::move(children));
  }

  // A part is one thread's if the loops that choose it are all the thread loops around each access.
  Expr IndexInKnownPart(const Expr& index, const Simplifier& facts, const Threads& threads) {
    size_t matched = 0;
    for (size_t axis = 0; axis < threads.extents.size(); ++axis) {
      if (UsesAny(threads.variables[axis], known_->threads)) {
        ++matched;
      } else if (threads.extents[axis] != 1) {
        return Fail();
      }
    }
    if (matched != known_->threads.size()) return Fail();
    if (part_ == nullptr) MakePart(known_->size);
    return facts.Simplify(index - known_->start);
  }

  Expr IndexInPart(const Expr& index, const Simplifier& facts, const Threads& threads) {
    if (index->dtype != kIndex || std::ranges::count(threads.extents, 0) > 0) return Fail();
    if (known_ != nullptr) return IndexInKnownPart(index, facts, threads);
    std::vector<LinearForm::Term> digits = LinearForm::Of(index).terms;
    std::erase_if(digits, [&](const auto& term) { return !UsesAny(term.expr, threads.variables); });
    std::ranges::sort(digits, std::greater(), &LinearForm::Term::factor);

    LinearForm rest = LinearForm::Of(index);
    int64_t size = IntValue(Product(whole_->shape));
    Expr owner = 0;
    for (const auto& [digit, stride] : digits) {
      const std::optional<Interval> range = facts.RangeOf(digit);
      if (!range || range->min < 0 || stride <= 0 || stride > size || range->max >= size)
        return Fail();
      const int64_t base = range->max + 1;
      rest.Add(digit, -stride);
      LinearForm low{.constant =
                         rest.constant - FloorDivide(rest.constant, stride * base) * stride * base};
      rest.constant = (rest.constant - low.constant) / base + low.constant;
      for (LinearForm::Term& term : rest.terms) {
        if (term.factor % (stride * base) == 0) {
          term.factor /= base;
        } else {
          low.terms.push_back(term);
        }
      }
      const std::optional<Interval> below = facts.RangeOf(facts.ToExpr(low));
      if (!below || below->min < 0 || below->max >= stride) return Fail();
      size = CeilDivide(size, stride * base) * stride;
      owner =
          owner + FloorMod(Substitute(digit, threads.variables, first_.variables), base) * stride;
    }

    if (part_ == nullptr) {
      MakePart(size);
      owner_ = owner;
      first_.extents = threads.extents;
    }
    return Equal(owner, owner_) && threads.extents == first_.extents ? facts.ToExpr(rest) : Fail();
  }

  void MakePart(int64_t size) {
    part_ = MakeBuffer(whole_->name, whole_->dtype, {size}, whole_->scope, whole_->origin);
  }

  bool TellsThreadsApart() const {
    const Exprs extents(first_.extents.begin(), first_.extents.end());
    std::set<int64_t> seen;
    for (int64_t thread = 0; thread < IntValue(Product(extents)); ++thread) {
      const std::optional<int64_t> digits =
          AsInt(Substitute(owner_, first_.variables, Unflatten(thread, extents)));
      if (!digits || !seen.insert(*digits).second) return false;
    }
    return true;
  }

  Expr Fail() {
    failed_ = true;
    return 0;
  }

  const Buffer whole_;
  const GpuSizes& sizes_;
  const ThreadPart* known_;
  bool failed_ = false;
  // From the first access: the thread's digits in their places, over variables of our own.
  Buffer part_;
  Threads first_;
  Expr owner_;
};

Stmt Visit(const Stmt& statement, const GpuSizes& sizes, const ThreadParts& parts,
           std::set<Buffer>& own) {
  if (Binds(statement, kThreadAxes)) return statement;
  Stmt whole = RewriteChildren(statement,
                               [&](const Stmt& child) { return Visit(child, sizes, parts, own); });
  const Buffer& buffer = whole->buffer;
  if (whole->kind != StmtKind::kAllocate || buffer->scope == "shared") return whole;
  Stmt divided;
  if (parts.contains(buffer))
    divided = Divider(buffer, sizes, &parts.at(buffer)).Run(whole->children[0]);
  if (divided == nullptr && buffer->scope == "local")
    divided = Divider(buffer, sizes, nullptr).Run(whole->children[0]);
  if (divided == nullptr) return whole;
  own.insert(divided->buffer);
  return divided;
}

}  // namespace

Stmt KeepInRegisters(const Launch& launch, const ThreadParts& parts, std::set<Buffer>& own) {
  return Visit(launch.body, launch.sizes, parts, own);
}

}  // namespace tenon::loop
