#include "runner/executor/model_cache.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace tenon::runner {
namespace {

// Each model holds a file descriptor.
constexpr int kSpareModels = 16;

}  // namespace

absl::StatusOr<Model*> ModelCache::Get(const BlobId& artifact,
                                       absl::FunctionRef<absl::StatusOr<Model>()> load) {
  std::list<Entry> wanted;
  if (const auto found = std::ranges::find(entries_, artifact, &Entry::artifact);
      found != entries_.end()) {
    wanted.splice(wanted.begin(), entries_, found);
  }
  Trim();
  if (wanted.empty()) {
    TENON_ASSIGN_OR_RETURN(Model model, load());
    wanted.push_back({artifact, std::move(model)});
  }
  entries_.splice(entries_.begin(), wanted);
  return &entries_.front().model;
}

void ModelCache::Trim() {
  int64_t bytes = 0;
  int count = 0;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const int64_t held = entry->model.held_bytes();
    if (count == kSpareModels || bytes + held > spare_bytes_) {
      entry = entries_.erase(entry);
      continue;
    }
    bytes += held;
    ++count;
    ++entry;
  }
}

}  // namespace tenon::runner
