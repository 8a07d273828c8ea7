#include "compiler/onnx/survey.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "compiler/onnx/functions.h"
#include "compiler/onnx/node.h"
#include "onnx/onnx_pb.h"
#include "utf8_validity.h"

namespace tenon::onnx_import {
namespace {

constexpr int64_t kOldestOpset = 6;
// Those of ONNX 1.24. Before raising them, compare each operator that the new opset redefines with
// its converter or function. If a node would then mean something else, and would not be refused for
// an attribute or a type, follow the change or list the operator in kUnfollowedChanges.
constexpr int64_t kNewestOpset = 29;
constexpr int64_t kNewestIrVersion = 14;

// The opset from which an operator differs from what we compute.
constexpr std::pair<std::string_view, int64_t> kUnfollowedChanges[] = {
    {"HammingWindow", 29},  // It has other coefficients.
};

// The newest opset that is known of each other domain.
constexpr std::pair<std::string_view, int64_t> kNewestOfDomains[] = {
    {kMlDomain, 5},
    {kPreviewDomain, 1},
    {kMicrosoftDomain, 1},
};

// Whether we know what a node of another domain means in the model's opset of that domain.
absl::Status CheckDomain(const onnx::ModelProto& model, const onnx::NodeProto& node) {
  for (const auto& [domain, newest] : kNewestOfDomains) {
    for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
      if (domain != node.domain() || domain != opset.domain() || opset.version() <= newest)
        continue;
      return Unsupported("the model has the ", node.op_type(), " of opset ", opset.version(),
                         " of ", domain, "; the newest that Tenon knows is ", newest);
    }
  }
  return absl::OkStatus();
}

// Whether we know what a standard node means in this opset.
absl::Status CheckOpset(const onnx::NodeProto& node, int64_t opset) {
  const auto refuse = [&](const auto&... reason) {
    return Unsupported("the model has the ", node.op_type(), " of opset ", opset, reason...);
  };
  if (opset < kOldestOpset && !MeansTheSame(node, opset, kOldestOpset))
    return refuse("; the oldest supported is that of opset ", kOldestOpset);
  for (const auto& [op_type, since] : kUnfollowedChanges) {
    if (op_type == node.op_type() && opset >= since)
      return refuse("; the newest supported is that of opset ", since - 1);
  }
  if (opset <= kNewestOpset) return absl::OkStatus();
  return refuse(", which may have changed since opset ", kNewestOpset,
                ", the newest that Tenon knows; export the model for that opset or an older one");
}

absl::StatusOr<Findings> SurveyNodes(const onnx::ModelProto& model, int64_t opset) {
  std::map<std::string, std::vector<const onnx::NodeProto*>> unsupported;
  std::set<const onnx::FunctionProto*> called;
  std::vector<std::pair<const google::protobuf::RepeatedPtrField<onnx::NodeProto>*, int64_t>>
      pending = {{&model.graph().node(), opset}};
  while (!pending.empty()) {
    const auto [nodes, version] = pending.back();
    pending.pop_back();
    for (const onnx::NodeProto& node : *nodes) {
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) pending.emplace_back(&attribute.g().node(), version);
      }
      const bool is_standard = IsStandardDomain(node.domain());
      if (const onnx::FunctionProto* function = FindLocalFunction(model, node)) {
        if (called.insert(function).second)
          pending.emplace_back(&function->node(), OpsetOf(*function, version));
      } else if (!IsSupported(node, version)) {
        unsupported[(is_standard ? "" : node.domain() + ".") + node.op_type()].push_back(&node);
      } else {
        TENON_RETURN_IF_ERROR(is_standard ? CheckOpset(node, version) : CheckDomain(model, node));
      }
    }
  }
  Findings findings{std::max(opset, kOldestOpset)};
  if (unsupported.empty()) return findings;
  std::string message = "the model uses operators that are not supported:";
  for (const auto& [name, nodes] : unsupported) {
    absl::StrAppend(&message, "\n  ", absl::Utf8SafeCHexEscape(name), ": ", nodes.size(),
                    nodes.size() == 1 ? " node" : " nodes", ", such as \"", OriginOf(*nodes[0]),
                    "\"");
  }
  findings.missing_operators = Unsupported(message);
  return findings;
}

// ONNX's schema lets any bytes be a name, and an artifact's does not.
absl::Status CheckPortNames(const onnx::GraphProto& graph) {
  absl::Status status;
  const auto check = [&](const std::string& name) {
    if (utf8_range::IsStructurallyValid(name)) return;
    status.Update(InputError("the name \"", absl::CHexEscape(name), "\" is not UTF-8"));
  };
  for (const onnx::ValueInfoProto& input : graph.input()) check(input.name());
  for (const onnx::ValueInfoProto& output : graph.output()) check(output.name());
  return status;
}

template <typename Owner>
int64_t StandardOpset(const Owner& owner, int64_t fallback) {
  for (const onnx::OperatorSetIdProto& opset : owner.opset_import()) {
    if (IsStandardDomain(opset.domain())) return opset.version();
  }
  return fallback;
}

}  // namespace

absl::StatusOr<Findings> Survey(const onnx::ModelProto& model) {
  if (model.ir_version() > kNewestIrVersion) {
    return Unsupported("the model has IR version ", model.ir_version(),
                       ", and the newest that Tenon knows is ", kNewestIrVersion,
                       "; export it for that version or an older one");
  }
  TENON_RETURN_IF_ERROR(CheckPortNames(model.graph()));
  if (model.opset_import().empty()) return InputError("the model states no opset");
  return SurveyNodes(model, StandardOpset(model, kNewestOpset));
}

bool IsSupported(const onnx::NodeProto& node, int64_t opset) {
  return FindConverter(node.domain(), node.op_type()) != nullptr ||
         HasStandardFunction(node, opset);
}

int64_t OpsetOf(const onnx::FunctionProto& function, int64_t fallback) {
  return StandardOpset(function, fallback);
}

std::string OriginOf(const onnx::NodeProto& node) {
  const std::string& name =
      node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
  return utf8_range::IsStructurallyValid(name) ? name : absl::CHexEscape(name);
}

}  // namespace tenon::onnx_import
