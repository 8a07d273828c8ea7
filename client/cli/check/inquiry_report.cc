#include "client/cli/check/inquiry_report.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/text/layer_words.h"
#include "client/cli/table.h"

namespace tenon::cli {
namespace {

Json ErrorJson(const v1::ErrorSums& sums) {
  const ErrorFigures figures(sums);
  return {{"snr_db", figures.snr_db},
          {"cosine", figures.cosine},
          {"max_abs_error", sums.max_abs_error()},
          {"overflowed", figures.overflowed},
          {"clipped", figures.clipped}};
}

void AddLayers(const v1::LayerReport& report, Json& json) {
  Json& layers = json["layers"] = Json::array();
  for (const v1::Layer& layer : report.layers()) {
    layers.push_back({{"name", layer.node()},
                      {"tensor", layer.tensor()},
                      {"kernel", layer.kernel()},
                      {"nodes", ArrayOf(layer.nodes())},
                      {"built_up", ErrorJson(layer.built_up())},
                      {"added", ErrorJson(layer.added())}});
    if (!CauseOf(layer.added()).empty()) layers.back()["cause"] = CauseOf(layer.added());
  }
  json["worst_layer"] = report.has_worst() ? Json(report.worst_node()) : Json();
  json["worst_index"] = report.has_worst() ? Json(report.worst()) : Json();
  json["worst_cause"] = CauseOf(report).empty() ? Json() : Json(CauseOf(report));
}

Json KeepJson(const v1::KeepResult& keep) {
  Json json = {
      {"nodes", ArrayOf(keep.nodes())}, {"flags", FlagsOf(keep)}, {"trials", keep.trials()}};
  if (!keep.failure().empty()) json["message"] = keep.failure();
  if (const v1::Comparison& cost = keep.cost().comparison(); keep.has_cost()) {
    json.update({{"median_ms", keep.cost().median_ms()},
                 {"before_ms", cost.against().median_ms()},
                 {"ratio", cost.ratio()}});
  }
  return json;
}

}  // namespace

std::string InquiryText(const CaseResult& result) {
  std::string text;
  if (result.layers) {
    Table rows = LayerTable(*result.layers);
    for (std::string& heading : rows[0]) absl::AsciiStrToUpper(&heading);
    for (const std::string_view line : absl::StrSplit(FormatTable(rows), '\n', absl::SkipEmpty()))
      absl::StrAppend(&text, "\n    ", line);
    absl::StrAppend(&text, "\n  worst layer: ", DescribeWorst(*result.layers));
  }
  if (!result.no_layers.empty()) absl::StrAppend(&text, "\n  no layers: ", result.no_layers);
  for (const v1::TopAgreement& top : result.top1)
    absl::StrAppend(&text, "\n  top-1 agrees in ", Describe(top));
  if (!result.keep) return text;
  absl::StrAppend(&text, "\n  kept in float32: ", Describe(*result.keep));
  return result.keep->nodes().empty() ? text : absl::StrCat(text, "\n    ", FlagsOf(*result.keep));
}

void AddInquiryJson(const CaseResult& result, Json& json) {
  if (result.layers) AddLayers(*result.layers, json);
  if (!result.no_layers.empty()) json["no_layers"] = result.no_layers;
  for (const v1::TopAgreement& top : result.top1)
    json["top1"].push_back(
        {{"output", top.output()}, {"rows", top.rows()}, {"agreed", top.agreed()}});
  if (result.keep) json["keep"] = KeepJson(*result.keep);
}

}  // namespace tenon::cli
