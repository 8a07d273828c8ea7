// A proof is a witness: a value for each loop's variable at which every guard holds and the fault
// occurs. The values may be expressions, such as n - 1. Whatever depends on data has no witness.

#include "compiler/loop/verify_memory.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/text.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

// Where a guard excludes the ends of a loop, this many more iterations are tried.
constexpr int64_t kMaxInset = 3;
// After this many, a node that branches share is tried only once, since their paths can multiply.
constexpr int kMaxBranches = 1024;

// A statement or a branch of an expression around an access.
struct Frame {
  const StmtNode* statement;  // A loop, a let or an allocation; or null, for a guard.
  Expr guard;

  bool Is(StmtKind kind) const { return statement != nullptr && statement->kind == kind; }
};

// A load or a store, and all that is around it.
struct Site {
  const Buffer& buffer;
  const Exprs& indices;
  bool writes;
  const Buffer& computed;  // The buffer that its statement stores to, or else its own.
  const std::vector<Frame>& frames;
  const Simplifier& ranges;
};

class SiteFinder {
 public:
  explicit SiteFinder(absl::FunctionRef<absl::Status(const Site&)> visit) : visit_(visit) {}

  absl::Status Walk(const Stmt& statement, const Simplifier& ranges = {}) {
    const Exprs& operands = statement->operands;
    if (statement->kind == StmtKind::kPrefetch) return absl::OkStatus();
    seen_.clear();
    for (const Expr& operand : operands) {
      TENON_RETURN_IF_ERROR(
          Walk(operand, statement->kind == StmtKind::kStore ? statement->buffer : nullptr, ranges));
    }
    if (statement->kind == StmtKind::kStore) {
      const Buffer& buffer = statement->buffer;
      return visit_({buffer, statement->indices(), true, buffer, frames_, ranges});
    }
    Simplifier inside = ranges;
    if (statement->variable) {
      std::optional<Interval> range = ranges.RangeOf(operands[0]);
      if (range && statement->kind == StmtKind::kFor) range = {0, range->max - 1};
      inside.Assume(statement->variable, range);
    }
    for (size_t i = 0; i < statement->children.size(); ++i) {
      frames_.push_back(statement->kind == StmtKind::kIf ? Branch(operands[0], i == 0)
                                                         : Frame{statement.get()});
      TENON_RETURN_IF_ERROR(Walk(statement->children[i], inside));
      frames_.pop_back();
    }
    return absl::OkStatus();
  }

 private:
  using Seen = absl::flat_hash_set<const ExprNode*>;

  static Frame Branch(const Expr& condition, bool taken) {
    return {nullptr, taken ? condition : Not(condition)};
  }

  absl::Status Walk(const Expr& expr, const Buffer& computed, const Simplifier& ranges) {
    if (!seen_.insert(expr.get()).second) return absl::OkStatus();
    for (size_t i = 0; i < expr->operands.size(); ++i) {
      if (i == 0 || !IsCall(expr, Intrinsic::kIfThenElse)) {
        TENON_RETURN_IF_ERROR(Walk(expr->operands[i], computed, ranges));
        continue;
      }
      // What is safe under this guard may be shared with a place that lacks it.
      std::optional<Seen> outside;
      if (--branches_left_ >= 0) outside = seen_;
      frames_.push_back(Branch(expr->operands[0], i == 1));
      TENON_RETURN_IF_ERROR(Walk(expr->operands[i], computed, ranges));
      frames_.pop_back();
      if (outside) seen_ = *std::move(outside);
    }
    if (expr->kind != ExprKind::kLoad) return absl::OkStatus();
    const Buffer& buffer = expr->buffer;
    return visit_({buffer, expr->operands, false, computed ? computed : buffer, frames_, ranges});
  }

  absl::FunctionRef<absl::Status(const Site&)> visit_;
  std::vector<Frame> frames_;
  Seen seen_;  // In the statement at hand.
  int branches_left_ = kMaxBranches;
};

// Decides a comparison of indices whose difference is a constant. Sizes are too small to wrap.
Expr Decide(const Expr& node) {
  if (node->kind != ExprKind::kBinary || node->operands[0]->dtype != kIndex ||
      !node->dtype.is_bool()) {
    return node;
  }
  const std::optional<int64_t> gap = Difference(node->operands[0], node->operands[1]);
  return gap ? Binary(node->op, *gap, 0) : node;
}

// One iteration of all the loops around a site.
class Point {
 public:
  // `choose` gives each loop's variable its value, from its frame's position and its extent.
  Point(const Site& site, absl::FunctionRef<Expr(size_t frame, const Expr& extent)> choose) {
    for (size_t i = 0; i < site.frames.size(); ++i) {
      const Frame& frame = site.frames[i];
      if (frame.guard) reached_ = And(reached_, At(frame.guard));
      if (frame.statement == nullptr || !frame.statement->variable) continue;
      Expr value = At(frame.statement->operands[0]);
      if (frame.Is(StmtKind::kFor)) {
        const Expr extent = std::exchange(value, choose(i, value));
        reached_ = And(reached_, Rewrite(InRange(value, extent), Decide));
      }
      variables_.push_back(frame.statement->variable);
      values_.push_back(value);
    }
  }

  Expr At(const Expr& expr) const { return Rewrite(Substitute(expr, variables_, values_), Decide); }

  // Whether the site runs here.
  const Expr& reached() const { return reached_; }

  // Whether it does so with all the sizes small, and with all of them large.
  bool IsReachedWith(const Exprs& sizes) const {
    return std::ranges::all_of(std::initializer_list<int64_t>{5, 1 << 15}, [&](int64_t size) {
      return AsInt(Substitute(reached_, sizes, Exprs(sizes.size(), size))) == 1;
    });
  }

  // As "i = 3, j = 0", for the variables that `indices` use.
  std::string Describe(const Exprs& indices) const {
    std::vector<std::string> parts;
    for (size_t i = 0; i < variables_.size(); ++i) {
      const auto uses = [&](const Expr& index) { return Uses(index, variables_[i]); };
      if (std::ranges::any_of(indices, uses)) {
        parts.push_back(absl::StrCat(variables_[i]->name, " = ", Show({values_[i]})));
      }
    }
    return absl::StrJoin(parts, ", ");
  }

  // The values of `indices` here.
  std::string Show(const Exprs& indices) const {
    return absl::StrJoin(indices, ", ", [&](std::string* text, const Expr& index) {
      *text += ToBriefText(Simplifier().Simplify(At(index)));
    });
  }

 private:
  Exprs variables_;
  Exprs values_;
  Expr reached_ = Bool(true);
};

// The iteration, `inset` from the ends of the loops, at which `index` is likely to be greatest.
Point Corner(const Site& site, const Expr& index, int64_t inset) {
  const LinearForm form = LinearForm::Of(index);
  return Point(site, [&](size_t frame, const Expr& extent) {
    const bool rises = std::ranges::any_of(form.terms, [&](const LinearForm::Term& term) {
      return term.factor > 0 && Uses(term.expr, site.frames[frame].statement->variable);
    });
    const int64_t step = std::min(inset, AsInt(extent).value_or(inset + 1) - 1);
    return rises ? extent - (step + 1) : Expr(step);
  });
}

class BoundsChecker {
 public:
  // A fault that depends on the sizes adds to `requirements`, unless that is null.
  BoundsChecker(const Exprs& sizes, std::vector<Requirement>* requirements)
      : sizes_(sizes), requirements_(requirements) {}

  absl::Status Check(const Site& site) {
    const bool is_flat = site.indices.size() != site.buffer->shape.size();
    for (size_t axis = 0; axis < site.indices.size(); ++axis) {
      const Expr extent = is_flat ? Product(site.buffer->shape) : site.buffer->shape[axis];
      const Expr& index = site.indices[axis];
      if (index->dtype.lanes == 1) TENON_RETURN_IF_ERROR(CheckIndex(site, index, extent));
      if (index->kind != ExprKind::kRamp) continue;
      const Expr& first = index->operands[0];
      TENON_RETURN_IF_ERROR(CheckIndex(site, first, extent));
      TENON_RETURN_IF_ERROR(
          CheckIndex(site, first + index->operands[1] * (index->dtype.lanes - 1), extent));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status CheckIndex(const Site& site, const Expr& index, const Expr& extent) {
    const std::optional<Interval> range = site.ranges.RangeOf(index);
    if (!range || range->min < 0) TENON_RETURN_IF_ERROR(CheckEnd(site, 0 - index, Lt(index, 0)));
    if (range && AsInt(extent) > range->max) return absl::OkStatus();
    return CheckEnd(site, index, Le(extent, index));
  }

  // Tries `fault` where `index` is greatest.
  absl::Status CheckEnd(const Site& site, const Expr& index, const Expr& fault) {
    for (int64_t inset = 0; inset <= kMaxInset; ++inset) {
      const Point point = Corner(site, index, inset);
      if (AsInt(point.reached()) == 0) continue;
      const Expr occurs = point.At(fault);
      const bool is_certain = AsInt(occurs) == 1 && point.IsReachedWith(sizes_);
      if (AsInt(occurs) == 0 || (!is_certain && requirements_ == nullptr)) break;
      const std::string where = point.Describe(site.indices);
      const std::string text = absl::StrCat(
          site.writes ? "there is a write to " : site.computed->name + " reads ", site.buffer->name,
          "[", point.Show(site.indices), "]", where.empty() ? "" : " when ", where, ", and ",
          site.buffer->name, " has the shape [", point.Show(site.buffer->shape), "]");
      if (is_certain) return Blame(site.computed->origin, InputError(text));
      Require(Not(And(point.reached(), occurs)),
              Blame(site.computed->origin, InputError("with inputs of these shapes, ", text)));
      break;
    }
    return absl::OkStatus();
  }

  void Require(const Expr& condition, const absl::Status& otherwise) {
    const auto is_known = [&](const Requirement& known) {
      return Equal(known.condition, condition);
    };
    if (Loads(condition) || std::ranges::any_of(*requirements_, is_known)) return;
    requirements_->push_back({condition, std::string(otherwise.message())});
  }

  const Exprs& sizes_;
  std::vector<Requirement>* requirements_;
};

absl::Status CheckBounds(const Function& function, std::vector<Requirement>* requirements) {
  BoundsChecker checker(function.sizes, requirements);
  const auto check = [&](const Site& site) { return checker.Check(site); };
  return SiteFinder(check).Walk(function.body);
}

// Looks for a write that the first two iterations of the loop at `frame` share.
absl::Status CheckLoop(const Site& site, size_t frame, const Exprs& sizes) {
  const Expr flat = FlatIndex(site.indices, site.buffer->shape);
  // All other loops are at 0, but for the one at `inner`.
  const auto point = [&](int64_t iteration, size_t inner, int64_t value) {
    return Point(site, [&](size_t i, const Expr&) -> Expr {
      return i == frame ? iteration : (i == inner ? value : 0);
    });
  };
  const auto report = [&](const Point& a, const Point& b) {
    const Expr element = a.At(flat);
    if (Loads(element) || Difference(element, b.At(flat)) != 0 || !a.IsReachedWith(sizes) ||
        !b.IsReachedWith(sizes)) {
      return absl::OkStatus();
    }
    const StmtNode& loop = *site.frames[frame].statement;
    return Blame(site.buffer->origin,
                 InputError("iterations 0 and 1 of the ", loop.name.empty() ? "parallel" : "bound",
                            " loop ", loop.variable->name, " both write ", site.buffer->name, "[",
                            a.Show(site.indices), "]"));
  };
  if (flat->dtype != kIndex) return absl::OkStatus();
  const Point first = point(0, frame, 0);
  const Point second = point(1, frame, 0);
  TENON_RETURN_IF_ERROR(report(first, second));

  // An inner loop of one iteration may walk into the other's elements.
  const Expr start = first.At(flat);
  const std::optional<int64_t> gap = Difference(second.At(flat), start);
  for (size_t inner = frame + 1; gap && *gap != INT64_MIN && inner < site.frames.size(); ++inner) {
    if (!site.frames[inner].Is(StmtKind::kFor) ||
        !Uses(flat, site.frames[inner].statement->variable))
      continue;
    const int64_t step = Difference(point(0, inner, 1).At(flat), start).value_or(0);
    if (step == 0 || *gap % step != 0) continue;
    const int64_t count = *gap / step;
    TENON_RETURN_IF_ERROR(count > 0 ? report(point(0, inner, count), second)
                                    : report(first, point(1, inner, -count)));
  }
  return absl::OkStatus();
}

bool IsLoop(const Frame& frame, LoopKind kind) {
  return frame.Is(StmtKind::kFor) && frame.statement->loop_kind == kind;
}

}  // namespace

absl::StatusOr<std::vector<Requirement>> VerifyBounds(const Function& function) {
  std::vector<Requirement> requirements;
  TENON_RETURN_IF_ERROR(CheckBounds(function, &requirements));
  return requirements;
}

absl::Status VerifyIndependence(const Function& function) {
  const auto check = [&](const Site& site) -> absl::Status {
    // Each iteration of a loop around the allocation has a buffer of its own.
    for (size_t i = site.frames.size(); site.writes && i-- > 0;) {
      const Frame& frame = site.frames[i];
      if (frame.Is(StmtKind::kAllocate) && frame.statement->buffer == site.buffer) break;
      if (IsLoop(frame, LoopKind::kParallel) || IsLoop(frame, LoopKind::kBound)) {
        TENON_RETURN_IF_ERROR(CheckLoop(site, i, function.sizes));
      }
    }
    return absl::OkStatus();
  };
  return SiteFinder(check).Walk(function.body);
}

absl::Status VerifyThreadBinding(const Function& function, std::string_view device_kind) {
  if (device_kind == "cpu" || device_kind == "ext_dev") return absl::OkStatus();
  std::set<Buffer> seen;
  std::string origin;
  std::string lines;
  const auto note = [&](const Site& site) {
    const auto is_bound = [](const Frame& frame) { return IsLoop(frame, LoopKind::kBound); };
    // A scalar parameter is passed by value.
    const bool is_scalar = site.indices.empty() && !site.writes && site.computed == site.buffer;
    if (is_scalar || site.buffer->scope == "local" || std::ranges::any_of(site.frames, is_bound) ||
        !seen.insert(site.buffer).second) {
      return absl::OkStatus();
    }
    if (origin.empty()) origin = site.computed->origin;
    absl::StrAppend(&lines, "\n  ", site.buffer->name, " is ", site.writes ? "written" : "read",
                    " in the loops of ", site.computed->name);
    if (!site.computed->origin.empty()) absl::StrAppend(&lines, " (", site.computed->origin, ")");
    return absl::OkStatus();
  };
  TENON_RETURN_IF_ERROR(SiteFinder(note).Walk(function.body));
  if (lines.empty()) return absl::OkStatus();
  return Blame(origin,
               InputError("the host would touch ", device_kind,
                          " memory, outside any thread binding:", lines,
                          "\n  hint: bind a loop of each to a thread axis, such as blockIdx.x"));
}

absl::Status VerifyMemory(const Function& function) {
  TENON_RETURN_IF_ERROR(CheckBounds(function, nullptr));
  return VerifyIndependence(function);
}

}  // namespace tenon::loop
