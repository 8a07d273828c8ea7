#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/status.h"
#include "compiler/driver/probes/outline.h"
#include "compiler/driver/probes/probes.h"
#include "compiler/graph/name_pattern.h"

namespace tenon::probes {

absl::StatusOr<graph::Imported> WithDumps(graph::Imported model,
                                          const std::vector<std::string>& patterns) {
  TENON_ASSIGN_OR_RETURN(Outline outline, Outline::Of(std::move(model)));
  TENON_ASSIGN_OR_RETURN(auto results, outline.Results());
  std::set<std::string> taken;
  for (const auto& [name, result] : results) taken.insert(name);
  std::set<std::string> names;
  std::set<std::string> unmatched(patterns.begin(), patterns.end());
  std::map<std::string, DType> coded;
  for (const Outline::Node& node : outline.nodes()) {
    if (node.role == Outline::Node::Role::kInput) continue;
    names.insert(node.name);
    for (const graph::SourceTensor& output : node.outputs) {
      for (const std::string& pattern : patterns) {
        if (!graph::Matches(pattern, node.name) && !graph::Matches(pattern, output.name)) continue;
        unmatched.erase(pattern);
        if (!taken.insert(output.name).second) continue;
        results.emplace_back(output.name, output.value);
        if (output.coded) coded[output.name] = *output.coded;
      }
    }
  }
  if (!unmatched.empty()) {
    return Annotate(graph::MatchesNone("--dump", *unmatched.begin(), names),
                    "outside branches and loops");
  }
  graph::Imported dumping = std::move(outline).With(results);
  dumping.coded_outputs.merge(coded);
  return dumping;
}

}  // namespace tenon::probes
