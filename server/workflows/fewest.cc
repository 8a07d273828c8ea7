#include "server/workflows/fewest.h"

#include <algorithm>
#include <utility>

namespace tenon {

FewestSearch::FewestSearch(Names candidates, size_t first_count)
    : candidates_(std::move(candidates)),
      count_(std::min(std::max<size_t>(first_count, 1), candidates_.size())) {}

std::optional<FewestSearch::Names> FewestSearch::Next() const {
  if (best_ ? run_ == 0 : count_ == 0) return std::nullopt;
  const Names& all = best_ ? *best_ : candidates_;
  Names names;
  for (size_t i = 0; i < all.size(); ++i) {
    if (best_ ? i + run_ < end_ || i >= end_ : i < count_) names.push_back(all[i]);
  }
  return names;
}

void FewestSearch::Learn(bool passes) {
  const bool was_growing = !best_;
  if (passes) best_ = Next();
  if (!best_) {
    count_ = count_ == candidates_.size() ? 0 : std::min(2 * count_, candidates_.size());
    return;
  }
  end_ = was_growing ? 0 : end_ - std::min(run_, end_);
  // To leave out all of them is known to fail.
  if (end_ > 0 && std::min(run_, end_) < best_->size()) return;
  end_ = best_->size();
  run_ = (was_growing ? end_ : std::min(run_, end_)) / 2;
}

}  // namespace tenon
