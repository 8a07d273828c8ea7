// The layouts are those of "Matrix Fragments for mma.m16n8k16", "mma.m16n8k8" and "mma.m16n8k32" in
// the PTX manual. A lane is in the group `lane / 4`, at the place `lane % 4`.
//
// An operand is taken in blocks of 16 rows (or columns) by one step of the depth, of which each
// lane has four words. Word w of A is at row `group + 8 * (w % 2)`, in the half `w / 2` of the
// step. For B those two swap, so that each eight columns have neighbouring registers, as the
// hardware wants them.

#include <algorithm>
#include <span>
#include <utility>

#include "base/status.h"
#include "compiler/backends/gpu/loops/passes.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

using backends::MicroKernel;

constexpr int64_t kBlock = 16;

enum class Side : uint8_t { kLeft, kRight };

// Which half of a block a word is in, along the operand's own axis and along the depth.
std::pair<Expr, Expr> HalvesOf(Side side, const Expr& word) {
  if (side == Side::kLeft) return {FloorMod(word, 2), FloorDiv(word, 2)};
  return {FloorDiv(word, 2), FloorMod(word, 2)};
}

// The factor of `variable` in `index`, if that is linear in it.
std::optional<int64_t> StrideOf(const Expr& index, const Expr& variable) {
  if (index->dtype != kIndex) return std::nullopt;
  int64_t stride = 0;
  for (const auto& [term, factor] : LinearForm::Of(index).terms) {
    if (term.Is(variable)) {
      stride = factor;
    } else if (Uses(term, variable)) {
      return std::nullopt;
    }
  }
  return stride;
}

// The number of whole blocks in a loop; 0 if there is a part of one.
int64_t BlocksIn(const Stmt& loop, int64_t block = kBlock) {
  const int64_t extent = AsInt(loop->operands[0]).value_or(0);
  return extent % block == 0 ? extent / block : 0;
}

// Directly nested loops, outermost first, and what is in them.
struct Nest {
  explicit Nest(Stmt statement) : inside(std::move(statement)) {
    for (; inside->kind == StmtKind::kFor && inside->loop_kind != LoopKind::kBound;
         inside = inside->children[0])
      loops.push_back(inside);
  }

  // Puts the loops in the order rows, columns, depth, by their strides in the sums' index.
  bool Sort(const Expr& index) {
    const auto rank = [&](const Stmt& loop) {
      const int64_t stride = StrideOf(index, loop->variable).value_or(-1);
      return stride > 1 ? 0 : (stride == 1 ? 1 : (stride == 0 ? 2 : 3));
    };
    std::ranges::sort(loops, {}, rank);
    for (size_t i = 0; i < loops.size(); ++i) {
      if (std::cmp_not_equal(rank(loops[i]), i)) return false;
    }
    return BlocksIn(loops[0]) > 0 && BlocksIn(loops[1]) > 0;
  }

  Stmts loops;
  Stmt inside;
};

class Tensorizer {
 public:
  // `kernels` are those that the mark on `sums` allows. There is at least one, and they differ only
  // in their operands' types and their instructions.
  Tensorizer(Buffer sums, std::span<const MicroKernel> kernels, const std::set<Buffer>& shared)
      : sums_(std::move(sums)),
        kernels_(kernels),
        is_tf32_(kernels[0].rounds_operands),
        shared_(shared) {}

  absl::StatusOr<Stmt> Run(const Stmt& body) {
    Stmt result = Visit(body);
    if (is_missed_ || !has_product_) {
      const char* operands = is_tf32_ ? "float32" : "cast to that from float16 or bfloat16";
      if (sums_->dtype == kInt32) operands = "cast to that, a from uint8 or int8 and b from int8";
      return Blame(
          sums_->origin,
          InputError(sums_->name,
                     ": tensor cores take three loops over sums[i, j] += a * b, with nothing else "
                     "in them. "
                     "The sums are ",
                     kernels_[0].types.sums, ", and a and b are ", operands,
                     ". The extents of i and j are multiples of 16, and that of the depth of ",
                     depth()));
    }
    return result;
  }

 private:
  int64_t depth() const { return kernels_[0].depth; }

  Stmt Visit(const Stmt& statement) {
    Nest nest(statement);
    if (nest.loops.size() == 3) {
      if (Stmt product = Multiply(nest)) return product;
    } else if (nest.loops.size() == 2) {
      if (Stmt elements = ForOwnElements(nest)) return elements;
    }
    if (statement->buffer == sums_ && Effects::Of(statement).reads.contains(sums_))
      is_missed_ = true;
    return RewriteChildren(statement, [this](const Stmt& child) { return Visit(child); });
  }

  // A nest that stores one element for each of the sums, with each lane taking those that it holds.
  Stmt ForOwnElements(Nest nest) const {
    Stmt store = nest.inside;
    while (store->kind == StmtKind::kIf && IsEmpty(store->children[1])) store = store->children[0];
    if (store->kind != StmtKind::kStore || Effects::Of(nest.inside).reads.contains(store->buffer))
      return nullptr;
    Expr index = store->buffer == sums_ ? store->operands[0] : Expr();
    ForEach(store->operands[1], [&](const Expr& node) {
      if (node->buffer == sums_) index = node->operands[0];
    });
    if (!index || !nest.Sort(index)) return nullptr;
    const Exprs variables = {nest.loops[0]->variable, nest.loops[1]->variable};
    if (!Uses(store->operands[0], variables[0]) || !Uses(store->operands[0], variables[1]))
      return nullptr;
    return ForAxis(kFirstThreadAxis, kWarpLanes, [&](const Expr& lane) {
      return Unrolled("row", 2 * BlocksIn(nest.loops[0]), [&](const Expr& row) {
        return Unrolled("column", 2 * BlocksIn(nest.loops[1]), [&](const Expr& column) {
          return For("pair", 2, LoopKind::kVectorized, [&](const Expr& pair) {
            return Substitute(
                nest.inside, variables,
                {row * 8 + FloorDiv(lane, 4), column * 8 + FloorMod(lane, 4) * 2 + pair});
          });
        });
      });
    });
  }

  // The factor as the tensor cores read it, or null.
  Expr OperandOf(const Expr& factor) const {
    if (is_tf32_) return factor;
    return factor->kind == ExprKind::kCast ? factor->operands[0] : Expr();
  }

  Stmt Multiply(Nest nest) {
    const Stmt& store = nest.inside;
    if (store->kind != StmtKind::kStore || store->buffer != sums_ ||
        store->operands[1]->dtype != sums_->dtype)
      return nullptr;
    const Expr& index = store->operands[0];
    const Expr& sum = store->operands[1];
    if (!nest.Sort(index) || BlocksIn(nest.loops[2], depth()) == 0 ||
        !IsBinary(sum, BinaryOp::kAdd) || !Equal(sum->operands[0], Load(sums_, {index})) ||
        !IsBinary(sum->operands[1], BinaryOp::kMul)) {
      return nullptr;
    }
    const Expr& i = nest.loops[0]->variable;
    const Expr& j = nest.loops[1]->variable;
    Expr a = OperandOf(sum->operands[1]->operands[0]);
    Expr b = OperandOf(sum->operands[1]->operands[1]);
    if (a && Uses(a, j)) std::swap(a, b);
    if (!a || !b || Uses(a, j) || Uses(b, i)) return nullptr;
    const auto kernel =
        std::ranges::find(kernels_, backends::ContractionTypes{a->dtype, b->dtype, sums_->dtype},
                          &MicroKernel::types);
    if (kernel == kernels_.end()) return nullptr;

    has_product_ = true;
    const std::string mma(kernel->instruction);
    const int64_t rows = BlocksIn(nest.loops[0]);
    const int64_t columns = BlocksIn(nest.loops[1]);
    const Buffer left = MakeBuffer("left", kUInt32, {4 * rows}, "local");
    const Buffer right = MakeBuffer("right", kUInt32, {4 * columns}, "local");
    const Buffer fresh = MakeBuffer("fresh", sums_->dtype, {4}, "local");
    return ForAxis(kFirstThreadAxis, kWarpLanes, [&](const Expr& lane) {
      const auto tile = [&](const Expr& row, const Expr& column, const Expr& half) {
        Exprs operands;
        Stmts stores;
        for (int word = 0; word < 4; ++word) operands.push_back(Load(left, {row * 4 + word}));
        for (const int word : {0, 1})
          operands.push_back(Load(right, {column * 4 + half * 2 + word}));
        for (int own = 0; own < 4; ++own) {
          const Expr place =
              Substitute(index, {i, j},
                         {row * kBlock + FloorDiv(lane, 4) + own / 2 * 8,
                          column * kBlock + half * 8 + FloorMod(lane, 4) * 2 + own % 2});
          operands.push_back(Load(sums_, {place}));
          stores.push_back(Store(sums_, {place}, Load(fresh, {own})));
        }
        return Seq(
            {Store(fresh, {Ramp(0, 1, 4)}, PrimitiveCall(mma, sums_->dtype.WithLanes(4), operands)),
             Seq(stores)});
      };
      const Stmt products = Unrolled("row", rows, [&](const Expr& row) {
        return Unrolled("column", columns, [&](const Expr& column) {
          return Unrolled("half", 2, [&](const Expr& half) { return tile(row, column, half); });
        });
      });
      const Stmt steps = Unrolled("step", BlocksIn(nest.loops[2], depth()), [&](const Expr& step) {
        const Expr& k = nest.loops[2]->variable;
        return Seq({LoadBlocks(left, a, Side::kLeft, {i, k}, step * depth(), lane),
                    LoadBlocks(right, b, Side::kRight, {j, k}, step * depth(), lane), products});
      });
      return Allocate(left, Allocate(right, Allocate(fresh, steps)));
    });
  }

  // `variables` are those of the operand's own axis, and of the depth.
  Stmt LoadBlocks(const Buffer& words, const Expr& operand, Side side, const Exprs& variables,
                  const Expr& start, const Expr& lane) const {
    return Unrolled("block", IntValue(words->shape[0]) / 4, [&](const Expr& block) {
      const auto at = [&](const Expr& own, const Expr& k) {
        return Substitute(operand, variables, {block * kBlock + own, start + k});
      };
      // Each eight lanes name the rows of the matrix that gives one word.
      const Expr row = FloorMod(lane, 8);
      const auto [own, k] = HalvesOf(side, FloorDiv(lane, 8));
      for (const bool is_transposed : {false, true}) {
        // ldmatrix transposes elements of 16 bits.
        if (!HasAlignedRows(operand, variables[is_transposed ? 0 : 1]) ||
            (is_transposed && !operand->dtype.is_half()))
          continue;
        const Expr first =
            is_transposed ? at(own * 8, k * 8 + row) : at(own * 8 + row, k * (depth() / 2));
        return Store(
            words, {Ramp(block * 4, 1, 4)},
            PrimitiveCall(kLoadMatrices, kUInt32.WithLanes(4), {first, Bool(is_transposed)}));
      }
      Stmts stores;
      for (int word = 0; word < 4; ++word) {
        const auto [own_half, depth_half] = HalvesOf(side, word);
        const Expr line = FloorDiv(lane, 4) + own_half * 8;
        const Expr first = FloorMod(lane, 4) * (depth() / 8) + depth_half * (depth() / 2);
        stores.push_back(Store(words, {block * 4 + word},
                               WordOf([&](int64_t which) { return at(line, first + which); })));
      }
      return Seq(stores);
    });
  }

  // As many elements as fill a register, with the first in its lowest bits.
  Expr WordOf(absl::FunctionRef<Expr(int64_t which)> element) const {
    if (is_tf32_) return PrimitiveCall(kRoundToTf32, kUInt32, {element(0)});
    const DType bits = element(0)->dtype.is_half() ? kUInt16 : kUInt8;
    Expr word = IntConstant(kUInt32, 0);
    for (int64_t which = 0; which < depth() / 8; ++which) {
      word = word + Cast(kUInt32, Reinterpret(bits, element(which))) *
                        IntConstant(kUInt32, int64_t{1} << (bits.bits * which));
    }
    return word;
  }

  // Whether the operand is in shared memory, and runs along `variable` in aligned rows of 16 bytes.
  bool HasAlignedRows(const Expr& operand, const Expr& variable) const {
    return !is_tf32_ && shared_.contains(operand->buffer) &&
           StrideOf(operand->operands[0], variable) == 1 &&
           IsMultiple(operand->operands[0] - variable, depth() / 2);
  }

  const Buffer sums_;
  const std::span<const MicroKernel> kernels_;
  const bool is_tf32_;
  const std::set<Buffer>& shared_;
  bool has_product_ = false;
  bool is_missed_ = false;
};

void FindShared(const Stmt& statement, std::set<Buffer>& shared) {
  if (Binds(statement, kThreadAxes)) return;
  // Outside every loop, a buffer may have to outlast a launch.
  const bool is_top = statement->kind != StmtKind::kFor && HasLoopOver(statement, kBlockAxes);
  if (statement->kind == StmtKind::kAllocate && statement->buffer->scope == "shared" && !is_top)
    shared.insert(statement->buffer);
  for (const Stmt& child : statement->children) FindShared(child, shared);
}

}  // namespace

absl::StatusOr<Stmt> UseTensorCores(const Stmt& body, const GpuModel& gpu) {
  std::set<Buffer> shared;
  FindShared(body, shared);
  absl::Status status;
  Stmt result = RewriteStmts(body, [&](const Stmt& statement) {
    const auto mark = statement->annotations.find(kTensorCores);
    if (mark == statement->annotations.end()) return statement;
    const Buffer& sums = statement->buffer;
    const bool is_tf32 = mark->second->name == "mma_tf32";
    std::vector<MicroKernel> kernels = gpu.micro_kernels;
    std::erase_if(kernels, [&](const MicroKernel& kernel) {
      return kernel.instruction.empty() ||
             (kernel.types.sums == kInt32) != (sums->dtype == kInt32 && !is_tf32) ||
             kernel.rounds_operands != is_tf32;
    });
    const absl::StatusOr<Stmt> inside =
        kernels.empty()
            ? Blame(sums->origin,
                    InputError(sums->name, ": tensor cores need a cuda target of sm_80 or later"))
            : Tensorizer(sums, kernels, shared).Run(statement->children[0]);
    status.Update(inside.status());
    return inside.ok() ? Allocate(sums, *inside) : statement;
  });
  TENON_RETURN_IF_ERROR(status);
  return result;
}

}  // namespace tenon::loop
