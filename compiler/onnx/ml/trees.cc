// The three operators that are ensembles of decision trees.

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "compiler/onnx/ml/converters.h"
#include "compiler/onnx/ml/forest.h"
#include "compiler/onnx/ml/parameters.h"
#include "compiler/onnx/ml/scores.h"

namespace tenon::onnx_import {
namespace {

using Link = Forest::Link;

// In the order of Forest::Test.
constexpr std::string_view kTestNames[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                           "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};

absl::Status RequireOneLength(const std::string& prefix, std::initializer_list<size_t> lengths) {
  if (std::min(lengths) == std::max(lengths)) return absl::OkStatus();
  return InputError("its attributes ", prefix, "_* must have one length");
}

// The attributes of nodes that every opset has.
struct NodeLists {
  explicit NodeLists(Node& node)
      : features(node.List("nodes_featureids")),
        if_true(node.List("nodes_truenodeids")),
        if_false(node.List("nodes_falsenodeids")),
        nan_passes(node.List("nodes_missing_value_tracks_true")) {
    if (nan_passes.empty()) nan_passes.resize(features.size());
    node.Fail(RequireOneLength(
        "nodes", {features.size(), if_true.size(), if_false.size(), nan_passes.size()}));
    // They are only a hint for speed.
    node.Ignore("nodes_hitrates");
    node.Ignore("nodes_hitrates_as_tensor");
  }

  Ints features;
  Ints if_true;
  Ints if_false;
  Ints nan_passes;
};

// The older operators name a node by its tree and a number of its own.
class NodeNames {
 public:
  absl::Status Add(int64_t tree, int64_t id, Link link) {
    if (links_.try_emplace({tree, id}, link).second) return absl::OkStatus();
    return InputError("its tree ", tree, " has node ", id, " twice");
  }

  absl::StatusOr<Link> Find(int64_t tree, int64_t id) const {
    const auto found = links_.find({tree, id});
    if (found == links_.end()) return InputError("its tree ", tree, " lacks node ", id);
    return found->second;
  }

 private:
  std::map<std::pair<int64_t, int64_t>, Link> links_;
};

absl::Status ReadWeights(Node& node, const std::string& prefix, const NodeNames& names,
                         Forest& forest) {
  const Ints trees = node.List(prefix + "_treeids");
  const Ints ids = node.List(prefix + "_nodeids");
  const Ints targets = node.List(prefix + "_ids");
  const Doubles weights = NumbersOf(node, prefix + "_weights");
  TENON_RETURN_IF_ERROR(
      RequireOneLength(prefix, {trees.size(), ids.size(), targets.size(), weights.size()}));
  for (size_t i = 0; i < trees.size(); ++i) {
    TENON_ASSIGN_OR_RETURN(const Link link, names.Find(trees[i], ids[i]));
    // Some converters give weights to branches too.
    if (link.is_leaf) forest.leaves[link.index].emplace(targets[i], weights[i]);
  }
  return absl::OkStatus();
}

// The trees of the older operators. The attributes of the weights start with `prefix`, and the
// first node that a tree lists is its root.
absl::StatusOr<Forest> ReadNamedNodes(Node& node, const std::string& prefix) {
  const NodeLists lists(node);
  const Ints trees = node.List("nodes_treeids");
  const Ints ids = node.List("nodes_nodeids");
  const Doubles thresholds = NumbersOf(node, "nodes_values");
  const auto modes =
      node.Find<std::vector<std::string>>("nodes_modes").value_or(std::vector<std::string>());
  TENON_RETURN_IF_ERROR(node.status());
  TENON_RETURN_IF_ERROR(RequireOneLength(
      "nodes", {lists.features.size(), trees.size(), ids.size(), thresholds.size(), modes.size()}));

  Forest forest;
  NodeNames names;
  std::set<int64_t> rooted;
  int64_t branch_count = 0;
  for (size_t i = 0; i < trees.size(); ++i) {
    const bool is_leaf = modes[i] == "LEAF";
    const Link link{is_leaf, is_leaf ? std::ssize(forest.leaves) : branch_count++};
    if (is_leaf) forest.leaves.emplace_back();
    TENON_RETURN_IF_ERROR(names.Add(trees[i], ids[i], link));
    if (rooted.insert(trees[i]).second) forest.roots.push_back(link);
  }
  for (size_t i = 0; i < trees.size(); ++i) {
    if (modes[i] == "LEAF") continue;
    const auto* name = std::ranges::find(kTestNames, modes[i]);
    if (name == std::end(kTestNames))
      return InputError("a node has the mode \"", absl::CHexEscape(modes[i]), "\"");
    TENON_ASSIGN_OR_RETURN(const Link if_true, names.Find(trees[i], lists.if_true[i]));
    TENON_ASSIGN_OR_RETURN(const Link if_false, names.Find(trees[i], lists.if_false[i]));
    forest.branches.push_back({.feature = lists.features[i],
                               .test = static_cast<Forest::Test>(name - std::begin(kTestNames)),
                               .operands = {thresholds[i]},
                               .nan_passes = lists.nan_passes[i] != 0,
                               .if_true = if_true,
                               .if_false = if_false});
  }
  TENON_RETURN_IF_ERROR(ReadWeights(node, prefix, names, forest));
  return forest;
}

// The sets of TreeEnsemble's membership_values, each of which ends with NaN or with the list.
std::vector<Doubles> ReadSets(Node& node) {
  std::vector<Doubles> sets(1);
  for (const double member : NumbersOf(node, "membership_values")) {
    if (std::isnan(member)) {
      sets.emplace_back();
    } else {
      sets.back().push_back(member);
    }
  }
  if (sets.back().empty()) sets.pop_back();
  return sets;
}

// An enumerator from its number in the attribute `name`.
template <typename Enum>
Enum Numbered(Node& node, std::string_view name, int64_t number, Enum last) {
  if (number >= 0 && number <= static_cast<int64_t>(last)) return static_cast<Enum>(number);
  node.Fail(
      Unsupported("its ", name, " has ", number, "; it may be 0 to ", static_cast<int>(last)));
  return Enum{};
}

// The trees of TreeEnsemble.
absl::StatusOr<Forest> ReadNumberedNodes(Node& node) {
  const NodeLists lists(node);
  const Ints true_is_leaf = node.List("nodes_trueleafs");
  const Ints false_is_leaf = node.List("nodes_falseleafs");
  const Doubles thresholds = NumbersOf(node, "nodes_splits");
  const std::optional<Tensor> mode_tensor = FindTensor(node, "nodes_modes");
  const Ints modes = mode_tensor ? mode_tensor->ToInts() : Ints();
  const Ints targets = node.List("leaf_targetids");
  const Doubles weights = NumbersOf(node, "leaf_weights");
  const std::vector<Doubles> sets = ReadSets(node);
  TENON_RETURN_IF_ERROR(node.status());
  TENON_RETURN_IF_ERROR(
      RequireOneLength("nodes", {lists.features.size(), true_is_leaf.size(), false_is_leaf.size(),
                                 thresholds.size(), modes.size()}));
  TENON_RETURN_IF_ERROR(RequireOneLength("leaf", {targets.size(), weights.size()}));
  if (std::ranges::count(modes, static_cast<int64_t>(Forest::Test::kMember)) != std::ssize(sets))
    return InputError("its membership_values must have one set for each node that tests for one");

  Forest forest;
  for (const int64_t root : node.List("tree_roots")) forest.roots.push_back({.index = root});
  auto set = sets.begin();
  for (size_t i = 0; i < modes.size(); ++i) {
    const Forest::Test test = Numbered(node, "nodes_modes", modes[i], Forest::Test::kMember);
    forest.branches.push_back(
        {.feature = lists.features[i],
         .test = test,
         .operands = test == Forest::Test::kMember ? *set++ : Doubles{thresholds[i]},
         .nan_passes = lists.nan_passes[i] != 0,
         .if_true = {true_is_leaf[i] != 0, lists.if_true[i]},
         .if_false = {false_is_leaf[i] != 0, lists.if_false[i]}});
  }
  for (size_t i = 0; i < targets.size(); ++i)
    forest.leaves.emplace_back().emplace(targets[i], weights[i]);
  return forest;
}

// Trees compute in float64 for that, and otherwise in float32.
Value TreeInput(Node& node) {
  return RowsOf(node, node[0].dtype() == kFloat64 ? kFloat64 : kFloat32);
}

Value WithBase(Node& node, const Value& scores, const Doubles& base) {
  if (base.empty()) return scores;
  return scores + Weight(node, "base_values", base, {scores.dtype(), {scores.FixedExtent(1)}});
}

Built TreeEnsemble(Node& node) {
  if (!node[0].dtype().is_float()) return InputError("it takes floating-point numbers");
  TENON_ASSIGN_OR_RETURN(Forest forest, ReadNumberedNodes(node));
  forest.target_count = node.Int("n_targets", 0);
  forest.aggregate = Numbered(node, "aggregate_function", node.Int("aggregate_function", 1),
                              Forest::Aggregate::kMax);
  const Transform transform =
      Numbered(node, "post_transform", node.Int("post_transform", 0), Transform::kProbit);
  TENON_ASSIGN_OR_RETURN(const Value scores, Predict(node, TreeInput(node), forest));
  return Transformed(scores, transform).Cast(node[0].dtype());
}

Built TreeEnsembleRegressor(Node& node) {
  TENON_ASSIGN_OR_RETURN(Forest forest, ReadNamedNodes(node, "target"));
  forest.target_count = node.Int("n_targets", 0);
  const std::string aggregate = node.Choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  if (aggregate == "AVERAGE") forest.aggregate = Forest::Aggregate::kAverage;
  if (aggregate == "MIN") forest.aggregate = Forest::Aggregate::kMin;
  if (aggregate == "MAX") forest.aggregate = Forest::Aggregate::kMax;
  TENON_ASSIGN_OR_RETURN(const Value sums, Predict(node, TreeInput(node), forest));
  const Value scores = WithBase(node, sums, NumbersOf(node, "base_values"));
  return Transformed(scores, TransformOf(node)).Cast(kFloat32);
}

// A classifier of two classes whose leaves have weights only for the class `named`. Either way,
// they are the score of the second class, and if none is negative, its probability.
Built ClassifyByOneScore(Node& node, Forest forest, int64_t named, const Ints& labels) {
  bool is_probability = true;
  for (Forest::Leaf& leaf : forest.leaves) {
    Forest::Leaf renamed;
    for (const auto& [target, weight] : leaf) {
      renamed.emplace(0, weight);
      is_probability = is_probability && !(weight < 0);
    }
    leaf = std::move(renamed);
  }
  forest.target_count = 1;
  Doubles base = NumbersOf(node, "base_values");
  if (base.size() == 2) base = {base[named]};
  TENON_ASSIGN_OR_RETURN(const Value sums, Predict(node, TreeInput(node), forest));
  const Value score = WithBase(node, sums, base);
  const Transform transform = TransformOf(node);
  const Value scores = named == 0 ? TwoClassScores(score, transform, is_probability)
                                  : Transformed(score.Pad(1, 1, 0), transform);
  return Outputs({LabelOfTwo((is_probability ? 0.5 : 0) < score, labels), scores.Cast(kFloat32)});
}

Built TreeEnsembleClassifier(Node& node) {
  const Ints labels = LabelsOf(node, "classlabels_int64s");
  TENON_ASSIGN_OR_RETURN(Forest forest, ReadNamedNodes(node, "class"));
  forest.target_count = std::ssize(labels);
  const Ints ids = node.List("class_ids");
  for (const int64_t named : {0, 1}) {
    if (labels.size() == 2 && std::ranges::count(ids, named) == std::ssize(ids))
      return ClassifyByOneScore(node, std::move(forest), named, labels);
  }
  Doubles base = NumbersOf(node, "base_values");
  if (labels.size() == 2 && base.size() == 1) base.push_back(0);
  TENON_ASSIGN_OR_RETURN(const Value sums, Predict(node, TreeInput(node), forest));
  const Value scores = WithBase(node, sums, base);
  return Outputs({labels.size() == 1 ? LabelOfTwo(0 < scores, labels) : LabelOfBest(scores, labels),
                  Transformed(scores, TransformOf(node)).Cast(kFloat32)});
}

}  // namespace

Converters TreeConverters() {
  return {
      {"TreeEnsemble", 1, 1, TreeEnsemble},
      {"TreeEnsembleClassifier", 1, 1, TreeEnsembleClassifier},
      {"TreeEnsembleRegressor", 1, 1, TreeEnsembleRegressor},
  };
}

}  // namespace tenon::onnx_import
