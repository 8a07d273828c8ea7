#include "compiler/driver/dissect.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/status.h"
#include "compiler/driver/entry.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/scopes.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/passes/passes.h"
#include "tenon/v1/compile.pb.h"

namespace tenon {
namespace {

using graph::Expr;
using graph::Exprs;
using Origins = std::set<std::string>;

// The operator calls of a function's own scope that depend on its inputs, with the tuples' fields
// that they give.
class Anatomy {
 public:
  Anatomy(const Expr& function, const graph::Scopes& scopes)
      : varying_(VaryingNodes(PostOrder(function))) {
    for (const Expr& node : scopes.Inside(*function).nodes) {
      const auto can_be_cut = [&](const Expr& operand) { return operand->type.is_tensor(); };
      const bool is_field = node->Is<graph::Projection>() && origins_.contains(node->operands[0]);
      if (!is_field && !(node->Is<graph::OpCall>() && varying_.contains(node.get()) &&
                         std::ranges::all_of(node->operands, can_be_cut)))
        continue;
      const std::string origin =
          is_field ? origins_.at(node->operands[0]) : node->origin.ToString();
      positions_[origin].push_back(nodes_.size());
      origins_[nodes_.emplace_back(node)] = origin;
      const auto is_image = [&](const Expr& operand) { return IsChannelsLast(operand); };
      if (!is_field &&
          passes::BecomesChannelsLast(*node, std::ranges::any_of(node->operands, is_image)))
        channels_last_.insert(node);
    }
    users_ = graph::UsersOf(PostOrder(function));
  }

  // In order.
  Exprs NodesOf(const Origins& part) const {
    std::set<size_t> positions;
    for (const std::string& origin : part) {
      if (const auto own = positions_.find(origin); own != positions_.end())
        positions.insert(own->second.begin(), own->second.end());
    }
    Exprs nodes;
    for (const size_t position : positions) nodes.push_back(nodes_[position]);
    return nodes;
  }

  // Adds what leads to the part and what follows it, as far as that is not `claimed`.
  Origins Grown(const Origins& part, const Origins& claimed) const {
    Origins grown = part;
    for (const bool goes_up : {true, false}) {
      for (Exprs pending = NodesOf(part); !pending.empty();) {
        const Expr node = pending.back();
        pending.pop_back();
        for (const Expr& next : goes_up ? node->operands : users_.at(node)) {
          const auto origin = origins_.find(next);
          if (origin == origins_.end() || claimed.contains(origin->second) ||
              !grown.insert(origin->second).second)
            continue;
          std::ranges::copy(NodesOf({origin->second}), std::back_inserter(pending));
        }
      }
    }
    return grown;
  }

  const std::string& OriginOf(const Expr& node) const { return origins_.at(node); }
  const Exprs& UsersOf(const Expr& node) const { return users_.at(node); }
  bool Varies(const Expr& node) const { return varying_.contains(node.get()); }
  bool IsChannelsLast(const Expr& node) const { return channels_last_.contains(node); }

 private:
  std::unordered_set<const graph::Node*> varying_;
  std::unordered_set<Expr> channels_last_;
  Exprs nodes_;
  std::unordered_map<Expr, std::string> origins_;
  std::map<std::string, std::vector<size_t>> positions_;
  graph::Users users_;
};

struct Ports {
  Exprs parameters;
  Exprs sources;  // What each stands for in the model.
  Exprs outputs;
  std::vector<std::string> output_names;
};

// For each call outside `nodes` that lies on a straight way between two of them, and keeps the type
// of its floats, the one where that way starts.
std::unordered_map<Expr, Expr> Gaps(const Exprs& nodes, const Anatomy& anatomy) {
  const std::unordered_set<Expr> inside(nodes.begin(), nodes.end());
  const auto varies = [&](const Expr& operand) { return anatomy.Varies(operand); };
  std::unordered_map<Expr, Expr> starts;
  for (const Expr& node : nodes) {
    for (Expr at : node->operands) {
      Exprs way;
      while (!inside.contains(at) && at->Is<graph::OpCall>() && at->dtype().is_float() &&
             std::ranges::count_if(at->operands, varies) == 1) {
        const Expr source = *std::ranges::find_if(at->operands, varies);
        if (source->type != at->type) break;
        way.push_back(std::exchange(at, source));
      }
      if (!inside.contains(at)) continue;
      for (const Expr& step : way) starts[step] = at;
    }
  }
  return starts;
}

absl::Status CutOut(const Exprs& nodes, size_t number, const Anatomy& anatomy,
                    const v1::Dissection& dissection, Ports& ports) {
  const auto turned = [&](const Expr& original, const Expr& value, const graph::Ints& order) {
    return dissection.keeps_layouts() && anatomy.IsChannelsLast(original)
               ? ops::Builder(original->origin)("transpose", {value}, {{"axes", order}})
               : value;
  };
  const std::unordered_set<Expr> inside(nodes.begin(), nodes.end());
  const auto gaps = Gaps(dissection.absorbs() ? Exprs() : nodes, anatomy);
  const size_t first_input = ports.parameters.size();
  const size_t first_output = ports.outputs.size();
  std::unordered_map<Expr, Expr> copies;
  for (const Expr& node : nodes) {
    Exprs operands = node->operands;
    for (Expr& operand : operands) {
      if (!anatomy.Varies(operand)) continue;
      if (gaps.contains(operand)) operand = gaps.at(operand);
      if (!copies.contains(operand)) {
        TENON_ASSIGN_OR_RETURN(ports.sources.emplace_back(),
                               turned(operand, operand, {0, 2, 3, 1}));
        ports.parameters.push_back(graph::MakeVariable(
            absl::StrCat("part", number, "_in", ports.parameters.size() - first_input),
            ports.sources.back()->type.tensor));
        TENON_ASSIGN_OR_RETURN(copies[operand],
                               turned(operand, ports.parameters.back(), {0, 3, 1, 2}));
      }
      operand = copies.at(operand);
    }
    TENON_ASSIGN_OR_RETURN(const Expr copy, WithOperands(node, std::move(operands)));
    copies[node] = copy;
    if (!node->type.is_tensor() ||
        std::ranges::all_of(anatomy.UsersOf(node), [&](const Expr& user) {
          return inside.contains(user) || gaps.contains(user);
        }))
      continue;
    ports.output_names.push_back(
        absl::StrCat("part", number, "_out", ports.outputs.size() - first_output));
    TENON_ASSIGN_OR_RETURN(ports.outputs.emplace_back(), turned(node, copy, {0, 2, 3, 1}));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<graph::Imported> Dissect(graph::Imported model, const v1::Dissection& dissection) {
  if (ReachedFromEntry(model.module).contains("main"))
    return Unsupported("a main function that calls itself cannot be dissected");
  TENON_ASSIGN_OR_RETURN(const Expr main, passes::InlineLets(model.module.main()));
  TENON_ASSIGN_OR_RETURN(const graph::Scopes scopes, graph::Scopes::Of(main));
  const Anatomy anatomy(main, scopes);
  Origins claimed;
  for (const v1::Part& part : dissection.parts())
    claimed.insert(part.origins().begin(), part.origins().end());

  Ports ports;
  for (const v1::Part& part : dissection.parts()) {
    const Origins named(part.origins().begin(), part.origins().end());
    const Exprs nodes =
        anatomy.NodesOf(dissection.absorbs() ? anatomy.Grown(named, claimed) : named);
    TENON_RETURN_IF_ERROR(CutOut(nodes, model.parts.size(), anatomy, dissection, ports));
    std::vector<std::string>& origins = model.parts.emplace_back();
    for (const Expr& node : nodes) {
      if (std::ranges::count(origins, anatomy.OriginOf(node)) == 0)
        origins.push_back(anatomy.OriginOf(node));
    }
  }
  if (ports.outputs.empty()) return Unsupported("no part has an operator that can be cut out");

  if (dissection.gives_inputs()) {
    ports.output_names.clear();
    for (const Expr& parameter : ports.parameters)
      ports.output_names.push_back(parameter->As<graph::Variable>()->name);
    ports.outputs = ports.sources;
    ports.parameters.assign(main->parameters().begin(), main->parameters().end());
  } else {
    model.bound_values.clear();
    model.coded_inputs.clear();
  }
  model.coded_outputs.clear();
  model.module.functions["main"] = MakeFunction(
      ports.parameters, ports.outputs.size() == 1 ? ports.outputs[0] : MakeTuple(ports.outputs),
      {.output_names = ports.output_names}, main->origin);
  DropUnreached(model.module);
  return model;
}

}  // namespace tenon
