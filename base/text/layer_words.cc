#include "base/text/layer_words.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text/job_words.h"
#include "base/text/units.h"

namespace tenon {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::string Decibels(double snr) {
  if (std::isnan(snr)) return "-";
  return snr == kInfinity ? "exact" : absl::StrFormat("%.1f dB", snr);
}

std::string Percent(double share) {
  return share == 0 ? "" : absl::StrFormat("%.3g%%", 100 * share);
}

const v1::Layer* WorstLayer(const v1::LayerReport& report) {
  const bool has_one = report.has_worst() && std::cmp_less(report.worst(), report.layers_size());
  return has_one ? &report.layers(static_cast<int>(report.worst())) : nullptr;
}

// Those of the worst node, unless only its whole layer shows a cause.
const v1::ErrorSums& WorstSums(const v1::LayerReport& report, const v1::Layer& layer) {
  const bool hides_cause = CauseOf(report.worst_added()).empty() && !CauseOf(layer.added()).empty();
  return report.has_worst_added() && !hides_cause ? report.worst_added() : layer.added();
}

}  // namespace

double RelativeError(const v1::ErrorSums& sums) {
  if (sums.error_squares() == 0) return 0;
  const double error = std::sqrt(sums.error_squares() / sums.expected_squares());
  return std::isnan(error) ? kInfinity : error;
}

ErrorFigures::ErrorFigures(const v1::ErrorSums& sums) {
  const auto count = static_cast<double>(std::max<uint64_t>(sums.count(), 1));
  overflowed = static_cast<double>(sums.overflowed()) / count;
  clipped = static_cast<double>(sums.clipped()) / count;
  const bool is_lost = sums.overflowed() > 0 && sums.expected_squares() == 0;
  snr_db = is_lost ? std::nan("") : -20 * std::log10(RelativeError(sums));
  const double product =
      (sums.expected_squares() + sums.found_squares() - sums.error_squares()) / 2;
  const double lengths = std::sqrt(sums.expected_squares()) * std::sqrt(sums.found_squares());
  cosine = lengths > 0 ? std::clamp(product / lengths, -1.0, 1.0) : (snr_db == kInfinity ? 1 : 0);
}

std::string CauseOf(const v1::ErrorSums& added) {
  if (added.overflowed() > 0) return "overflow";
  return added.clipped_squares() > added.error_squares() / 2 ? "clipping" : "";
}

std::vector<std::vector<std::string>> LayerTable(const v1::LayerReport& report) {
  std::vector<std::vector<std::string>> rows = {{"Built up", "Cosine", "Max error", "Added",
                                                 "Cosine", "Max error", "Inf or NaN", "Clipped",
                                                 "Kernel", "Layer"}};
  for (const v1::Layer& layer : report.layers()) {
    std::vector<std::string>& row = rows.emplace_back();
    // With no finite element, there is nothing to compare.
    const bool is_lost = std::isnan(ErrorFigures(layer.built_up()).snr_db);
    for (const v1::ErrorSums* sums : {&layer.built_up(), &layer.added()}) {
      const ErrorFigures figures(*sums);
      row.insert(row.end(), {Decibels(figures.snr_db), absl::StrFormat("%.6f", figures.cosine),
                             absl::StrFormat("%.3g", sums->max_abs_error())});
    }
    if (is_lost) std::ranges::fill(row, "-");
    const ErrorFigures added(layer.added());
    row.insert(row.end(), {Percent(ErrorFigures(layer.built_up()).overflowed),
                           Percent(added.clipped), KernelName(layer.kernel()), layer.node()});
  }
  return rows;
}

std::string CauseOf(const v1::LayerReport& report) {
  const v1::Layer* const layer = WorstLayer(report);
  return layer == nullptr ? "" : CauseOf(WorstSums(report, *layer));
}

std::string DescribeWorst(const v1::LayerReport& report) {
  const v1::Layer* const layer = WorstLayer(report);
  if (layer == nullptr) return "none adds any error";
  const v1::ErrorSums& sums = WorstSums(report, *layer);
  const ErrorFigures added(sums);
  std::string text = report.worst_node();
  if (layer->node() != report.worst_node())
    absl::StrAppend(&text, ", in the layer ", layer->node());
  if (CauseOf(sums) == "overflow") {
    return absl::StrFormat(
        "%s: overflow. %s of its elements are infinite or NaN, where the reference reaches %.3g",
        text, Percent(added.overflowed), sums.max_abs_expected());
  }
  absl::StrAppend(&text, ": its own signal-to-noise ratio is ", Decibels(added.snr_db));
  if (CauseOf(sums).empty()) return text;
  return absl::StrCat(text, ", from clipping ", Percent(added.clipped), " of its elements");
}

void AddTo(const v1::TopAgreement& more,
           google::protobuf::RepeatedPtrField<v1::TopAgreement>& all) {
  const auto known = std::ranges::find(all, more.output(), &v1::TopAgreement::output);
  v1::TopAgreement& top = known != all.end() ? *known : *all.Add();
  top.set_output(more.output());
  top.set_rows(top.rows() + more.rows());
  top.set_agreed(top.agreed() + more.agreed());
}

std::string Describe(const v1::TopAgreement& top) {
  return absl::StrCat(top.output(), ": ", top.agreed(), " of ", Counted(top.rows(), "row"));
}

std::string FlagsOf(const v1::KeepResult& keep) {
  return absl::StrJoin(keep.nodes(), " ", [](std::string* text, const std::string& node) {
    absl::StrAppend(text, "--keep ", ShellQuoted(node));
  });
}

std::string Describe(const v1::KeepResult& keep) {
  if (keep.nodes().empty())
    return keep.failure().empty() ? "no node, since the check passes"
                                  : "no node: " + keep.failure();
  std::string text =
      absl::StrCat(Counted(keep.nodes_size(), "node"), ", after ", Counted(keep.trials(), "trial"));
  if (const v1::Comparison& cost = keep.cost().comparison(); keep.has_cost()) {
    absl::StrAppendFormat(&text, "; a call takes %s, from %s (%.3f times as long)",
                          FormatMilliseconds(keep.cost().median_ms()),
                          FormatMilliseconds(cost.against().median_ms()), cost.ratio());
  }
  return keep.failure().empty() ? text : absl::StrCat(text, "; ", keep.failure());
}

}  // namespace tenon
