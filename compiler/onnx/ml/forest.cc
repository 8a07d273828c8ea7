// tree_ensemble has one test, "feature <= threshold", which NaN fails. The others are made of it:
//
//   x < t                   x <= the number before t
//   NaN goes with small x   a test of -x
//   x == t, x in a set      a binary search among the members and the gaps between them

#include "compiler/onnx/ml/forest.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <set>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/onnx/ml/parameters.h"

namespace tenon::onnx_import {
namespace {

using Aggregate = Forest::Aggregate;
using Link = Forest::Link;
using Test = Forest::Test;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Features and targets are int32, and negated features come after the others.
constexpr int64_t kMaxColumns = int64_t{1} << 30;
// A few bytes of a file can ask for rows of any width, so this limits the gaps in them.
constexpr int64_t kMaxPadding = int64_t{1} << 26;

absl::Status Check(const Forest& forest) {
  if (forest.roots.empty()) return InputError("it has no tree");
  if (forest.target_count < 1 || forest.target_count > kMaxColumns)
    return InputError("it must have 1 to ", kMaxColumns, " targets, and has ", forest.target_count);
  std::vector<Link> links = forest.roots;
  for (const Forest::Branch& branch : forest.branches) {
    if (branch.feature < 0 || branch.feature >= kMaxColumns)
      return InputError("a node tests feature ", branch.feature, ", which does not exist");
    links.insert(links.end(), {branch.if_true, branch.if_false});
  }
  for (const auto& [is_leaf, index] : links) {
    if (index < 0 || index >= (is_leaf ? std::ssize(forest.leaves) : std::ssize(forest.branches)))
      return InputError("a tree has ", is_leaf ? "leaf " : "node ", index,
                        ", which does not exist");
  }
  for (const Forest::Leaf& leaf : forest.leaves) {
    for (const auto& [target, weight] : leaf) {
      if (target >= 0 && target < forest.target_count) continue;
      return InputError("a leaf has a weight for target ", target, ", and there are ",
                        forest.target_count);
    }
  }
  return absl::OkStatus();
}

// A test of tree_ensemble. Its links to branches are to other splits.
struct Split {
  int64_t feature = 0;
  bool negates = false;
  double threshold = 0;
  Link first;  // If the test holds.
  Link second;
};

// Makes a split of each branch, at the same position, and puts any others that it needs at the end.
class Splitter {
 public:
  explicit Splitter(DType dtype) : dtype_(dtype) {}

  std::vector<Split> Run(const std::vector<Forest::Branch>& branches) && {
    splits_.resize(branches.size());
    for (size_t i = 0; i < branches.size(); ++i) {
      const Forest::Branch& branch = branches[i];
      const bool is_order = branch.test < Test::kEqual && !std::isnan(branch.operands[0]);
      const Split split = is_order ? OfOrder(branch) : OfSet(branch);
      splits_[i] = split;
    }
    return std::move(splits_);
  }

 private:
  // The numbers up to `end` that are in no earlier interval.
  struct Interval {
    double end;
    Link link;
  };

  // The greatest number of the data's dtype that is at most `bound`, or that is below it. NaN if
  // there is none.
  double AtMost(double bound) const {
    if (dtype_ == kFloat64 || std::isinf(bound)) return bound;
    constexpr double kMost = std::numeric_limits<float>::max();
    const auto near = static_cast<float>(std::clamp(bound, -kMost, kMost));
    return near <= bound ? near : std::nextafter(near, -std::numeric_limits<float>::infinity());
  }
  double Below(double bound) const {
    if (bound == -kInfinity) return std::numeric_limits<double>::quiet_NaN();
    return AtMost(std::nextafter(bound, -kInfinity));
  }

  Split OfOrder(const Forest::Branch& branch) const {
    const double bound = branch.operands[0];
    const bool high_passes = branch.test == Test::kAtLeast || branch.test == Test::kAbove;
    const bool bound_is_high = branch.test == Test::kAtLeast || branch.test == Test::kBelow;
    const Link low = high_passes ? branch.if_false : branch.if_true;
    const Link high = high_passes ? branch.if_true : branch.if_false;
    if (branch.nan_passes == high_passes)
      return {branch.feature, false, bound_is_high ? Below(bound) : AtMost(bound), low, high};
    return {branch.feature, true, bound_is_high ? AtMost(-bound) : Below(-bound), high, low};
  }

  // No comparison with NaN holds, so any test of that is one of the empty set.
  Split OfSet(const Forest::Branch& branch) {
    const bool is_inverse = branch.test == Test::kUnequal;
    const Link inside = is_inverse ? branch.if_false : branch.if_true;
    const Link outside = is_inverse ? branch.if_true : branch.if_false;
    std::set<double> members;
    for (const double member : branch.operands) {
      if (!std::isnan(member) && AtMost(member) == member) members.insert(member);
    }
    std::vector<Interval> intervals;
    for (const double member : members)
      intervals.insert(intervals.end(), {{Below(member), outside}, {member, inside}});
    intervals.push_back({kInfinity, outside});
    // NaN fails every test, and so ends in the last interval.
    const bool nan_is_inside = branch.nan_passes && !is_inverse;
    if (nan_is_inside || members.empty())
      intervals.push_back({kInfinity, nan_is_inside ? inside : outside});
    return Search(branch.feature, intervals);
  }

  Split Search(int64_t feature, std::span<const Interval> intervals) {
    const auto link_to = [&](std::span<const Interval> part) -> Link {
      if (part.size() == 1) return part[0].link;
      const Split split = Search(feature, part);
      splits_.push_back(split);
      return {.index = std::ssize(splits_) - 1};
    };
    const size_t half = intervals.size() / 2;
    return {feature, false, intervals[half - 1].end, link_to(intervals.first(half)),
            link_to(intervals.subspan(half))};
  }

  DType dtype_;
  std::vector<Split> splits_;
};

// What a leaf has for a target that it does not name.
double NeutralFor(Aggregate aggregate) {
  if (aggregate == Aggregate::kMin) return kInfinity;
  return aggregate == Aggregate::kMax ? -kInfinity : 0;
}

double Combine(Aggregate aggregate, double total, double weight) {
  if (aggregate == Aggregate::kMin) return std::min(total, weight);
  return aggregate == Aggregate::kMax ? std::max(total, weight) : total + weight;
}

// The leaves, as rows of weights for `width` neighbouring targets. Equal leaves share a row, so a
// forest of pure leaves has one for each class.
struct LeafTable {
  static absl::StatusOr<LeafTable> Of(const Forest& forest);

  int64_t width = 1;
  Ints rows;     // For each leaf.
  Ints columns;  // For each row, its first target.
  Doubles weights;
};

absl::StatusOr<LeafTable> LeafTable::Of(const Forest& forest) {
  LeafTable table;
  std::vector<const Forest::Leaf*> distinct;
  std::map<Ints, int64_t> known;  // Weights are compared by their bits, since NaN has no order.
  int64_t stated = 0;
  for (const Forest::Leaf& leaf : forest.leaves) {
    Ints key;
    for (const auto& [target, weight] : leaf)
      key.insert(key.end(), {target, std::bit_cast<int64_t>(weight)});
    const auto [found, is_new] = known.try_emplace(std::move(key), std::ssize(distinct));
    table.rows.push_back(found->second);
    if (!is_new) continue;
    distinct.push_back(&leaf);
    stated += std::ssize(leaf);
    if (!leaf.empty())
      table.width = std::max(table.width, leaf.rbegin()->first - leaf.begin()->first + 1);
  }
  if (table.width * std::ssize(distinct) - stated > kMaxPadding)
    return Unsupported("as a table, its leaves would lack more than ", kMaxPadding, " weights");
  for (const Forest::Leaf* leaf : distinct) {
    const int64_t column =
        leaf->empty() ? 0 : std::min(leaf->begin()->first, forest.target_count - table.width);
    const int64_t start = std::ssize(table.weights);
    table.columns.push_back(column);
    table.weights.resize(start + table.width, NeutralFor(forest.aggregate));
    for (const auto& [target, weight] : *leaf) {
      double& total = table.weights[start + target - column];
      total = Combine(forest.aggregate, total, weight);
    }
  }
  return table;
}

// The order of tree_ensemble's nodes: the roots, and then the children of each split as a pair,
// depth first. A split with several parents has a node under each, and its children only once.
struct NodeOrder {
  static absl::StatusOr<NodeOrder> Of(const std::vector<Link>& roots,
                                      const std::vector<Split>& splits);

  std::vector<Link> nodes;
  Ints pairs;   // For each split, that of its children.
  Ints depths;  // For each tree.
};

absl::StatusOr<NodeOrder> NodeOrder::Of(const std::vector<Link>& roots,
                                        const std::vector<Split>& splits) {
  constexpr int64_t kUnseen = -1;
  constexpr int64_t kEntered = -2;
  NodeOrder order{.nodes = roots, .pairs = Ints(splits.size())};
  if (roots.size() % 2 == 1) order.nodes.push_back(roots[0]);
  Ints heights(splits.size(), kUnseen);
  const auto height_of = [&](const Link& link) { return link.is_leaf ? 0 : heights[link.index]; };
  for (const Link& root : roots) {
    Ints path;
    const auto enter = [&](const Link& link) {
      path.push_back(link.index);
      heights[link.index] = kEntered;
      order.pairs[link.index] = std::ssize(order.nodes) / 2;
      order.nodes.insert(order.nodes.end(), {splits[link.index].first, splits[link.index].second});
    };
    if (height_of(root) == kUnseen) enter(root);
    while (!path.empty()) {
      const Split& split = splits[path.back()];
      const int64_t first = height_of(split.first);
      const int64_t second = height_of(split.second);
      if (first == kEntered || second == kEntered)
        return InputError("its tree number ", order.depths.size(), " has a cycle");
      if (first == kUnseen || second == kUnseen) {
        enter(first == kUnseen ? split.first : split.second);
      } else {
        heights[path.back()] = std::max(first, second) + 1;
        path.pop_back();
      }
    }
    order.depths.push_back(height_of(root));
  }
  return order;
}

// The data with a fixed number of features, among which are all that the splits test.
Value FeaturesFor(const Value& x, const std::vector<Split>& splits) {
  int64_t last = 0;
  for (const Split& split : splits) last = std::max(last, split.feature);
  const Value checked =
      x.Require(IsLess(last, x.extent(1)),
                absl::StrCat("a node tests feature ", last, ", and it is given ", x.expr()->type));
  return x.extent(1).is_open() ? checked.Part(1, 0, last + 1) : checked;
}

}  // namespace

absl::StatusOr<Value> Predict(Node& node, const Value& x, const Forest& forest) {
  TENON_RETURN_IF_ERROR(node.status());
  TENON_RETURN_IF_ERROR(Check(forest));
  const std::vector<Split> splits = Splitter(x.dtype()).Run(forest.branches);
  TENON_ASSIGN_OR_RETURN(const NodeOrder order, NodeOrder::Of(forest.roots, splits));
  TENON_ASSIGN_OR_RETURN(const LeafTable leaves, LeafTable::Of(forest));
  const Value data = FeaturesFor(x, splits);
  const int64_t features = data.FixedExtent(1);
  if (features > kMaxColumns) return Unsupported("it has more than ", kMaxColumns, " features");

  Ints nodes;
  Doubles thresholds;
  for (const auto& [is_leaf, index] : order.nodes) {
    if (is_leaf) {
      nodes.insert(nodes.end(), {-1, leaves.rows[index]});
    } else {
      const Split& split = splits[index];
      nodes.insert(nodes.end(),
                   {split.feature + (split.negates ? features : 0), order.pairs[index]});
    }
    thresholds.push_back(is_leaf ? 0 : splits[index].threshold);
  }
  const auto integers = [&](const Shape& shape, const Ints& values) {
    return Weight(node, Tensor::FromInts({kInt32, shape}, values));
  };
  const auto reals = [&](const Shape& shape, const Doubles& values) {
    return Weight(node, Tensor::FromDoubles({x.dtype(), shape}, values));
  };
  const int64_t node_count = std::ssize(thresholds);
  const int64_t tree_count = std::ssize(order.depths);
  const int64_t row_count = std::ssize(leaves.columns);
  const char* mode = forest.aggregate == Aggregate::kMin   ? "min"
                     : forest.aggregate == Aggregate::kMax ? "max"
                                                           : "add";
  Value totals = data.Apply(
      "tree_ensemble",
      {integers({node_count, 2}, nodes), integers({tree_count}, order.depths),
       integers({row_count}, leaves.columns), reals({row_count, leaves.width}, leaves.weights),
       reals({node_count}, thresholds)},
      {{"outputs", forest.target_count},
       {"mode", mode},
       {"negates", std::ranges::any_of(splits, &Split::negates)}});
  if (forest.aggregate == Aggregate::kSum) return totals;
  if (forest.aggregate == Aggregate::kAverage) return totals / Real(tree_count);
  return Where(Equal(totals, NeutralFor(forest.aggregate)), 0, totals);
}

}  // namespace tenon::onnx_import
