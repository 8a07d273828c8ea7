#include "client/cli/traffic_table.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "client/cli/table.h"

namespace tenon::cli {

std::string FormatTraffic(const v1::Execution& execution) {
  Table rows = {{"TRANSACTIONS", "COALESCED", "SHARED", "CONFLICTS", "KERNEL", "COMPUTES"}};
  for (const v1::KernelTraffic& launch : execution.traffic()) {
    rows.push_back(
        {absl::StrCat(launch.transactions()),
         absl::StrCat(
             100 * launch.least_transactions() / std::max<uint64_t>(launch.transactions(), 1), "%"),
         absl::StrCat(launch.shared_requests()), absl::StrCat(launch.bank_conflicts()),
         launch.symbol(), launch.origin()});
  }
  return FormatTable(rows);
}

}  // namespace tenon::cli
