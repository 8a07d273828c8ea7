// Ensembles of decision trees.
//
// A walk down one tree is a chain of dependent loads, and its branches cannot be predicted. So a
// step has no branch, and several walks advance together, each hiding the others' latency. A leaf
// leads to itself, which lets a walk that has ended take further steps.
//
// A first operator packs the nodes and brings every index into range, once if they are constants.
// The second then walks with no check.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "base/status.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/loop_writer.h"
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

// The arguments of tree_ensemble, in order. trees.walk has the packed nodes, and no thresholds.
enum Argument : uint8_t { kData, kNodes, kDepths, kColumns, kWeights, kThresholds };

// Packed nodes are [pairs, fields, 2] words as wide as the numbers, so that siblings are one word
// apart and share a cache line. A node's address is that of its threshold.
enum Field : uint8_t { kThreshold, kFeature, kSecondChild, kLeaf, kFieldCount };
// A branch has no leaf. In its place is what to flip in its feature's bits: the sign, or nothing.
constexpr Field kFlip = kLeaf;

// Addresses must fit in a word.
constexpr int64_t kMaxNodes = int64_t{1} << 29;

// How many walks advance together. More would not fit in the registers of x86-64.
constexpr int64_t kWalks = 8;
// Walks take this many steps, and then look after every few whether all have ended.
constexpr int64_t kFirstSteps = 10;
constexpr int64_t kLaterSteps = 2;

// A task takes its rows through a few trees at a time, which then stay in the cache. There are
// about kTasks of them, unless that would give one fewer or more rows than these.
constexpr int64_t kTasks = 8;
constexpr int64_t kLeastRows = 32;
constexpr int64_t kMostRows = 256;

Expr AddressOf(const Expr& node) {
  return FloorDiv(node, 2) * (2 * kFieldCount) + FloorMod(node, 2);
}

Expr Clamp(const Expr& index, const Expr& most) { return Min(Max(Cast(kIndex, index), 0), most); }

absl::StatusOr<SymbolicType> InferPack(const TypeQuery& query) {
  return SymbolicType{query.arguments[1].dtype == kFloat64 ? kUInt64 : kUInt32,
                      {CeilDiv(query.arguments[0].shape[0], 2), int64_t{kFieldCount}, 2}};
}

// trees.pack(nodes, thresholds)
te::Tensor ComputePack(const ComputeQuery& query) {
  const te::Tensor& nodes = query.arguments[0];
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    const Expr position = index[0] * 2 + index[2];
    const Expr node = Min(position, nodes->shape[0] - 1);
    const Expr feature = nodes({node, 0});
    const Expr next = nodes({node, 1});
    const Expr is_leaf = Lt(feature, Like(feature, 0));
    const Expr threshold = query.arguments[1]({node});
    const Expr never = Like(threshold, std::numeric_limits<double>::quiet_NaN());
    const Expr second = Clamp(next, query.shape[0] - 1) * 2 + 1;
    const int64_t features = query.attributes.Int("features");
    const Expr negates = Le(features, Cast(kIndex, feature));
    const auto word = [&](const Expr& integer) { return Cast(query.dtype, integer); };
    const Expr flip = Select(negates, word(int64_t{1} << (query.dtype.bytes() * 8 - 1)), word(0));
    Exprs fields(kFieldCount);
    fields[kThreshold] = Reinterpret(query.dtype, Select(is_leaf, never, threshold));
    fields[kFeature] =
        word(Clamp(Cast(kIndex, feature) - Select(negates, features, 0), features - 1));
    fields[kSecondChild] = word(AddressOf(Select(is_leaf, position, second)));
    fields[kLeaf] = Select(is_leaf, word(Clamp(next, query.attributes.Int("leaves") - 1)), flip);
    Expr chosen = fields[0];
    for (int64_t field = 1; field < kFieldCount; ++field)
      chosen = Select(Eq(index[1], field), fields[field], chosen);
    return chosen;
  });
}

absl::StatusOr<SymbolicType> InferWalk(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[kData];
  return SymbolicType{data.dtype, {data.shape[0], query.attributes.Int("outputs")}};
}

// Writes the loops for one task's rows.
class Walker {
 public:
  Walker(const ComputeQuery& query, const Buffer& result, Expr first_row, Expr row_count,
         LoopWriter& code)
      : query_(query),
        result_(result),
        first_row_(std::move(first_row)),
        row_count_(std::move(row_count)),
        outputs_(query.attributes.Int("outputs")),
        mode_(query.attributes.Text("mode")),
        code_(code) {}

  void Write() {
    const Expr initial = mode_ == "add"   ? loop::Constant(query_.dtype, 0)
                         : mode_ == "min" ? loop::Highest(query_.dtype)
                                          : loop::Lowest(query_.dtype);
    code_.Parallel("i", row_count_ * outputs_, [&](const Expr& i) {
      code_.Store(result_, first_row_ * outputs_ + i, initial);
    });
    const int64_t trees = IntValue(query_.arguments[kDepths]->shape[0]);
    const int64_t rest = trees % kWalks;
    code_.For("group", trees / kWalks, [&](const Expr& group) { Visit(group * kWalks, kWalks); });
    if (rest > 0) Visit(trees - rest, rest);
  }

 private:
  Expr Word(const Expr& address, Field field) const {
    return query_.arguments[kNodes]({address + 2 * int64_t{field}});
  }
  Expr Index(const Expr& address, Field field) const { return Cast(kIndex, Word(address, field)); }

  // If a tree's depth is understated, a walk may end at a branch, whose sign is dropped here.
  Expr LeafOf(const Expr& address) const {
    const Expr word = Word(address, kLeaf);
    return Cast(kIndex, Binary(BinaryOp::kAnd, word, loop::IntConstant(word->dtype, INT32_MAX)));
  }

  Expr Combine(const Expr& total, const Expr& weight) const {
    if (mode_ == "add") return total + weight;
    return mode_ == "min" ? Min(total, weight) : Max(total, weight);
  }

  // Takes every row through some trees. With few trees, it takes several rows at once.
  void Visit(const Expr& first_tree, int64_t tree_count) {
    Expr deepest = 0;
    for (int64_t tree = 0; tree < tree_count; ++tree)
      deepest = Max(deepest, Cast(kIndex, query_.arguments[kDepths]({first_tree + tree})));
    const Expr depth = code_.Let("depth", Min(deepest, query_.arguments[kNodes]->shape[0] * 2));
    const int64_t together = kWalks / tree_count;
    code_.Parallel("turn", CeilDiv(row_count_, together), [&](const Expr& turn) {
      Exprs rows;
      std::vector<Walk> walks;
      for (int64_t i = 0; i < together; ++i) {
        const Expr own = i == 0 ? turn * together : Min(turn * together + i, row_count_ - 1);
        rows.push_back(code_.Let("row", first_row_ + own));
        for (int64_t tree = 0; tree < tree_count; ++tree)
          walks.push_back({rows.back(), code_.Local("node", AddressOf(first_tree + tree))});
      }
      Descend(walks, depth);
      for (int64_t i = 0; i < together; ++i) {
        code_.If(i == 0 ? loop::Bool(true) : Lt(turn * together + i, row_count_), [&] {
          Exprs leaves;
          for (int64_t tree = 0; tree < tree_count; ++tree)
            leaves.push_back(code_.Let("leaf", LeafOf(*walks[i * tree_count + tree].node)));
          Collect(rows[i], leaves);
        });
      }
    });
  }

  struct Walk {
    Expr row;
    Cell node;
  };

  void Descend(const std::vector<Walk>& walks, const Expr& depth) {
    const auto step = [&] {
      for (const auto& [row, node] : walks) {
        Expr x = query_.arguments[kData]({row, Index(*node, kFeature)});
        if (query_.attributes.Flag("negates")) {
          const Expr flip = Word(*node, kFlip);
          x = Reinterpret(x->dtype, Binary(BinaryOp::kXor, Reinterpret(flip->dtype, x), flip));
        }
        const Expr takes_first = Le(x, Reinterpret(query_.dtype, Word(*node, kThreshold)));
        code_.Set(node, Index(*node, kSecondChild) - Cast(kIndex, takes_first));
      }
    };
    code_.For("step", Min(depth, kFirstSteps), [&](const Expr& /*step*/) { step(); });
    const Cell goes_on = code_.Local("goes_on", loop::Bool(true));
    code_.For("round", CeilDiv(depth - kFirstSteps, kLaterSteps), [&](const Expr& /*round*/) {
      code_.If(*goes_on, [&] {
        for (int64_t i = 0; i < kLaterSteps; ++i) step();
        Expr moves = 0;
        for (const Walk& walk : walks)
          moves = Or(moves, Binary(BinaryOp::kXor, Index(*walk.node, kSecondChild), *walk.node));
        code_.Set(goes_on, Ne(moves, 0));
      });
    });
  }

  // The trees count in their order, so that equal votes give equal sums.
  void Collect(const Expr& row, const Exprs& leaves) {
    const te::Tensor& weights = query_.arguments[kWeights];
    const int64_t width = IntValue(weights->shape[1]);
    const auto collect = [&](const Expr& first_column, const Exprs& some) {
      code_.Vectors("i", width, [&](const Expr& i) {
        const Expr position = row * outputs_ + first_column + i;
        Expr total = At(result_, position);
        for (const Expr& leaf : some) total = Combine(total, weights({leaf, i}));
        code_.Store(result_, position, total);
      });
    };
    if (width == outputs_) {
      collect(0, leaves);
      return;
    }
    for (const Expr& leaf : leaves) {
      const Expr column = Clamp(query_.arguments[kColumns]({leaf}), outputs_ - width);
      collect(code_.Let("column", column), {leaf});
    }
  }

  const ComputeQuery& query_;
  const Buffer& result_;
  const Expr first_row_;
  const Expr row_count_;
  const int64_t outputs_;
  const std::string& mode_;
  LoopWriter& code_;
};

loop::Stmt WalkTrees(const ComputeQuery& query, const Buffer& result) {
  const Expr& rows = query.shape[0];
  LoopWriter code;
  const Expr share = code.Let("share", Min(Max(CeilDiv(rows, kTasks), kLeastRows), kMostRows));
  code.Parallel("task", CeilDiv(rows, share), [&](const Expr& task) {
    const Expr first = code.Let("first", task * share);
    const Expr count = code.Let("rows", Min(rows - first, share));
    Walker(query, result, first, count, code).Write();
  });
  return std::move(code).Finish();
}

absl::Status CheckEnsemble(const graph::Exprs& arguments, const graph::Attributes& attributes) {
  const auto shape = [&](Argument argument) -> const Shape& {
    return arguments[argument]->shape();
  };
  const auto dtype = [&](Argument argument) { return arguments[argument]->dtype(); };
  if ((dtype(kData) != kFloat32 && dtype(kData) != kFloat64) || dtype(kWeights) != dtype(kData) ||
      dtype(kThresholds) != dtype(kData)) {
    return InputError("its data, weights and thresholds must all be float32, or all float64");
  }
  if (dtype(kNodes) != kInt32 || dtype(kDepths) != kInt32 || dtype(kColumns) != kInt32)
    return InputError("its nodes, depths and columns must be int32");
  if (shape(kData).size() != 2 || shape(kData)[1] < 1)
    return InputError("its data must be a matrix, with a fixed number of features from 1");
  const auto is_table = [&](Argument argument, size_t rank) {
    return shape(argument).size() == rank && std::ranges::min(shape(argument)) > 0;
  };
  if (!is_table(kThresholds, 1) || shape(kNodes) != Shape{shape(kThresholds)[0], 2} ||
      !is_table(kDepths, 1) || shape(kDepths)[0] > shape(kNodes)[0] || !is_table(kWeights, 2) ||
      shape(kColumns) != Shape{shape(kWeights)[0]} ||
      shape(kWeights)[1] > attributes.Int("outputs")) {
    return InputError("its tables must have fixed shapes that fit each other, and not be empty");
  }
  if (shape(kNodes)[0] > kMaxNodes) return Unsupported("it has more than ", kMaxNodes, " nodes");
  const std::string& mode = attributes.Text("mode");
  if (mode != "add" && mode != "min" && mode != "max")
    return InputError(R"(its mode must be "add", "min" or "max")");
  return absl::OkStatus();
}

Built TreeEnsemble(const graph::Exprs& arguments, const graph::Attributes& attributes,
                   const graph::Origin& origin) {
  TENON_RETURN_IF_ERROR(CheckEnsemble(arguments, attributes));
  const Builder build(origin);
  std::vector<Built> operands(arguments.begin(), arguments.begin() + kThresholds);
  operands[kNodes] = build(
      "trees.pack", {arguments[kNodes], arguments[kThresholds]},
      {{"features", arguments[kData]->shape()[1]}, {"leaves", arguments[kWeights]->shape()[0]}});
  return build("trees.walk", operands, attributes);
}

}  // namespace

std::vector<graph::Op> TreeOps() {
  const std::vector<graph::AttributeSpec> attributes = {
      {"outputs", 1}, {"mode", "add"}, {"negates", false}};
  return {
      {
          .name = "tree_ensemble",
          .arity = 6,
          .fusion = Fusion::kOpaque,
          .attributes = attributes,
          .expand = TreeEnsemble,
      },
      {
          .name = "trees.pack",
          .arity = 2,
          .fusion = Fusion::kInjective,
          .attributes = {{"features", 1, true}, {"leaves", 1, true}},
          .infer = InferPack,
          .compute = ComputePack,
          .internal = true,
      },
      {
          .name = "trees.walk",
          .arity = 5,
          .fusion = Fusion::kOpaque,
          .attributes = attributes,
          .infer = InferWalk,
          .loops = WalkTrees,
          .internal = true,
      },
  };
}

}  // namespace tenon::ops
