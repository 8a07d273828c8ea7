// Greedy non-maximum suppression.
//
// As for a sort, the result of a first operator is its working memory, and a second reads the
// answer out of that.

#include <array>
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
using loop::Buffer;
using loop::Expr;
using loop::Exprs;
using loop::kIndex;

// The arguments, in order.
enum Argument : uint8_t { kBoxes, kScores, kOverlapLimit, kScoreLimit, kMost };

// A candidate is compared with this many chosen boxes at once.
constexpr int64_t kGroup = 32;

// The least and the greatest of two coordinates each, and then the area.
constexpr int64_t kBoxNumbers = 5;
using Box = std::array<Expr, kBoxNumbers>;

// The working memory of one class, in words as wide as its numbers: how many boxes are chosen,
// their positions, their numbers in groups, and a heap of the candidates.
struct Layout {
  Layout(const Expr& boxes, const Expr& most)
      : groups(positions + most),
        heap(groups + CeilDiv(most, kGroup) * (kGroup * kBoxNumbers)),
        size(heap + boxes * 2) {}

  Expr positions = 1;
  Expr groups;
  Expr heap;
  Expr size;
};

DType WordFor(DType dtype) { return dtype == kFloat64 ? kUInt64 : kUInt32; }
Expr Promoted(const Expr& x) { return x->dtype.is_half() ? Cast(kFloat32, x) : x; }

// Cheaper than Min and Max, which look for NaN.
Expr Lesser(const Expr& a, const Expr& b) { return Select(Lt(a, b), a, b); }
Expr Greater(const Expr& a, const Expr& b) { return Select(Lt(b, a), a, b); }

absl::StatusOr<SymbolicType> InferSuppress(const TypeQuery& query) {
  const SymbolicType& boxes = query.arguments[kBoxes];
  const SymbolicType& scores = query.arguments[kScores];
  TENON_RETURN_IF_ERROR(
      RequireOneDType({query.arguments.begin(), query.arguments.begin() + kMost}));
  if (!boxes.dtype.is_float()) return InputError("it takes floating-point numbers");
  if (query.arguments[kOverlapLimit].rank() != 0 || query.arguments[kScoreLimit].rank() != 0)
    return InputError("its thresholds must be scalars");
  if (boxes.rank() != 3 || scores.rank() != 3) return InputError("its boxes do not fit its scores");
  TENON_RETURN_IF_ERROR(query.Require(
      And(And(Same(boxes.shape[0], scores.shape[0]), Same(boxes.shape[1], scores.shape[2])),
          Same(boxes.shape[2], 4)),
      "its boxes do not fit its scores"));
  TENON_RETURN_IF_ERROR(RequireSortable(query, scores.shape[2]));
  TENON_ASSIGN_OR_RETURN(const Expr most, ExtentIn(query.arguments[kMost]));
  return SymbolicType{WordFor(boxes.dtype),
                      {scores.shape[0], scores.shape[1], Layout(scores.shape[2], most).size}};
}

// Writes the loops for one class of one image.
class Suppressor {
 public:
  Suppressor(const ComputeQuery& query, const Buffer& memory, const Expr& line, LoopWriter& code)
      : query_(query),
        memory_(memory),
        line_(line),
        code_(code),
        box_count_(query.arguments[kScores]->shape[2]),
        most_(query.arguments[kMost]->shape[1]),
        layout_(box_count_, most_),
        start_(code.Let("start", line * query.shape[2])),
        heap_(code, memory, start_ + layout_.heap, 2) {}

  void Write() {
    const Expr count = FindCandidates();
    heap_.MakeHeap(count);
    const Expr levels = BitLength(code_, count);
    const Expr image = code_.Let("image", FloorDiv(line_, query_.shape[1]));
    const Cell chosen = code_.Local("chosen", 0);
    code_.For("turn", count, [&](const Expr& turn) {
      code_.If(Lt(*chosen, most_), [&] {
        const Expr position = code_.Let("position", Cast(kIndex, Inverted(heap_.Get(0)[1])));
        const Expr left = count - 1 - turn;
        code_.If(Lt(0, left), [&] { heap_.ReplaceTop(heap_.Get(left), left, levels); });
        const Box box = BoxAt(image, position);
        code_.If(Not(IsSuppressed(box, *chosen)), [&] {
          Keep(box, position, code_.Let("slot", *chosen));
          code_.Set(chosen, *chosen + 1);
        });
      });
    });
    code_.Store(memory_, start_, Cast(query_.dtype, *chosen));
  }

 private:
  // Of equal scores, the first box must come last in the order of entries, to be the heap's top.
  Expr Inverted(const Expr& word) const { return loop::IntConstant(query_.dtype, -1) - word; }

  // Lists the boxes that score enough, and gives their number.
  Expr FindCandidates() {
    constexpr int64_t kRun = 64;
    const auto score = [&](const Expr& i) {
      return Promoted(query_.arguments[kScores]({line_ * box_count_ + i}));
    };
    const Expr limit = code_.Let("limit", Promoted(query_.arguments[kScoreLimit]({})));
    const auto qualifies = [&](const Expr& i) {
      return query_.attributes.Flag("filters") ? Lt(limit, score(i)) : Eq(score(i), score(i));
    };
    const Cell count = code_.Local("count", 0);
    const auto scan = [&](const Expr& first, const Expr& steps) {
      code_.For("i", steps, [&](const Expr& i) {
        code_.If(qualifies(first + i), [&] {
          heap_.Set(*count, {KeyOf(score(first + i), /*ascends=*/true),
                             Inverted(Cast(query_.dtype, first + i))});
          code_.Set(count, *count + 1);
        });
      });
    };
    const Expr runs = FloorDiv(box_count_, kRun);
    code_.For("run", runs, [&](const Expr& run) {
      const auto in_run = [&](const Expr& i) { return qualifies(run * kRun + i); };
      code_.If(code_.Any(kRun, query_.dtype, in_run), [&] { scan(run * kRun, kRun); });
    });
    scan(runs * kRun, FloorMod(box_count_, kRun));
    return code_.Let("candidates", *count);
  }

  Box BoxAt(const Expr& image, const Expr& position) {
    Box box;
    for (int64_t axis = 0; axis < 2; ++axis) {
      const Expr a = Promoted(query_.arguments[kBoxes]({image, position, axis}));
      const Expr b = Promoted(query_.arguments[kBoxes]({image, position, axis + 2}));
      const bool is_centred = query_.attributes.Flag("center_point_box");
      box[axis] = code_.Let("low", is_centred ? a - b * Like(b, 0.5) : Lesser(a, b));
      box[axis + 2] = code_.Let("high", is_centred ? a + b * Like(b, 0.5) : Greater(a, b));
    }
    box[4] = code_.Let("area", (box[2] - box[0]) * (box[3] - box[1]));
    return box;
  }

  Expr PlaceOf(const Expr& group, int64_t number, const Expr& member) const {
    return start_ + layout_.groups + (group * kBoxNumbers + number) * kGroup + member;
  }

  Expr IsSuppressed(const Box& box, const Expr& chosen) {
    const Expr limit = code_.Let("limit", Promoted(query_.arguments[kOverlapLimit]({})));
    const Cell is_suppressed = code_.Local("is_suppressed", loop::Bool(false));
    code_.For("group", CeilDiv(chosen, kGroup), [&](const Expr& group) {
      const auto overlaps = [&](const Expr& member) {
        const auto other = [&](int64_t number) {
          return Reinterpret(limit->dtype, At(memory_, PlaceOf(group, number, member)));
        };
        const Expr height = Lesser(box[2], other(2)) - Greater(box[0], other(0));
        const Expr width = Lesser(box[3], other(3)) - Greater(box[1], other(1));
        const Expr common = height * width;
        const Expr zero = Like(limit, 0);
        return And(And(Lt(zero, height), Lt(zero, width)),
                   Lt(limit, common / (box[4] + other(4) - common)));
      };
      code_.If(Not(*is_suppressed),
               [&] { code_.Set(is_suppressed, code_.Any(kGroup, query_.dtype, overlaps)); });
    });
    return *is_suppressed;
  }

  void Keep(const Box& box, const Expr& position, const Expr& slot) {
    const Expr group = FloorDiv(slot, kGroup);
    // The rest of a new group are boxes with no area, which suppress nothing.
    code_.If(Eq(FloorMod(slot, kGroup), 0), [&] {
      code_.Vectors("i", kGroup * kBoxNumbers, [&](const Expr& i) {
        code_.Store(memory_, PlaceOf(group, 0, i), loop::IntConstant(query_.dtype, 0));
      });
    });
    for (int64_t number = 0; number < kBoxNumbers; ++number) {
      code_.Store(memory_, PlaceOf(group, number, FloorMod(slot, kGroup)),
                  Reinterpret(query_.dtype, box[number]));
    }
    code_.Store(memory_, start_ + layout_.positions + slot, Cast(query_.dtype, position));
  }

  const ComputeQuery& query_;
  const Buffer& memory_;
  const Expr& line_;
  LoopWriter& code_;
  const Expr box_count_;
  const Expr most_;
  const Layout layout_;
  const Expr start_;
  const Entries heap_;
};

loop::Stmt Suppress(const ComputeQuery& query, const Buffer& result) {
  LoopWriter code;
  code.Parallel("line", query.shape[0] * query.shape[1],
                [&](const Expr& line) { Suppressor(query, result, line, code).Write(); });
  return std::move(code).Finish();
}

absl::StatusOr<SymbolicType> InferChosen(const TypeQuery& query) {
  const Exprs& memory = query.arguments[0].shape;
  TENON_ASSIGN_OR_RETURN(const Expr most, ExtentIn(query.arguments[1]));
  return SymbolicType{kInt64, {memory[0], memory[1], most}};
}

te::Tensor ComputeChosen(const ComputeQuery& query) {
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    const auto word = [&](const Expr& position) {
      return Cast(kInt64, query.arguments[0]({index[0], index[1], position}));
    };
    // Words after the last position were never written.
    return Select(Lt(index[2], word(0)), word(Min(index[2] + 1, word(0))), -1);
  });
}

Built NonMaxSuppression(const graph::Exprs& arguments, const graph::Attributes& attributes,
                        const graph::Origin& origin) {
  const Builder build(origin);
  const Built memory = build("nms.suppress", {arguments.begin(), arguments.end()}, attributes);
  return build("nms.chosen", {memory, arguments[kMost]});
}

}  // namespace

std::vector<graph::Op> SuppressionOps() {
  const std::vector<graph::AttributeSpec> attributes = {{"center_point_box", false},
                                                        {"filters", true}};
  return {
      {
          .name = "nms",
          .arity = 5,
          .fusion = Fusion::kOpaque,
          .attributes = attributes,
          .expand = NonMaxSuppression,
          .data_arguments = kMost,
      },
      {
          .name = "nms.suppress",
          .arity = 5,
          .fusion = Fusion::kOpaque,
          .attributes = attributes,
          .infer = InferSuppress,
          .loops = Suppress,
          .data_arguments = kMost,
          .internal = true,
      },
      {
          .name = "nms.chosen",
          .arity = 2,
          .fusion = Fusion::kInjective,
          .infer = InferChosen,
          .compute = ComputeChosen,
          .data_arguments = 1,
          .internal = true,
      },
  };
}

}  // namespace tenon::ops
