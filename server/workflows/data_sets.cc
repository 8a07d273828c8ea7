#include "server/workflows/data_sets.h"

#include <algorithm>

namespace tenon {

v1::JobSpec CheckOfDataSet(v1::JobSpec check, const v1::JobResult& result, int data_set) {
  v1::CheckSettings& settings = *check.mutable_check();
  if (data_set > 0) {
    v1::DataSet& data = *settings.mutable_data_sets(data_set - 1);
    check.mutable_inputs()->Swap(data.mutable_inputs());
    settings.mutable_expected()->Swap(data.mutable_expected());
  }
  settings.clear_data_sets();
  settings.clear_layers();
  settings.clear_keeps_fewest();
  settings.set_skips_divergence(true);
  *check.mutable_compile()->mutable_targets() = result.compile().targets();
  if (check.has_against()) check.mutable_against()->clear_targets();
  return check;
}

v1::JobSpec ProbeOfDataSet(const v1::JobSpec& check, const v1::JobResult& result, int data_set,
                           const v1::Probing& probing) {
  v1::JobSpec probe = CheckOfDataSet(check, result, data_set);
  probe.mutable_check()->clear_expected();
  probe.mutable_check()->clear_records();
  *probe.mutable_compile()->mutable_probing() = probing;
  const auto bind_sizes = [&](v1::CompileSpec& model) {
    for (const auto& [name, size] : check.sizes().dimensions()) {
      (*model.mutable_dimensions())[name] = size;
      model.mutable_dimension_ranges()->erase(name);
    }
    for (const auto& [name, type] : check.sizes().shapes()) {
      if (std::ranges::count(model.inputs(), name, &v1::InputBinding::name) > 0) continue;
      v1::InputBinding& binding = *model.add_inputs();
      binding.set_name(name);
      *binding.mutable_type() = type;
    }
  };
  bind_sizes(*probe.mutable_compile());
  if (probe.has_against()) bind_sizes(*probe.mutable_against());
  probe.clear_sizes();
  probe.clear_unbound_inputs();
  return probe;
}

}  // namespace tenon
