#include "runner/vm/rule_cache.h"

#include <utility>

#include "base/status.h"

namespace tenon::runner {

absl::StatusOr<SharedType> RuleCache::TypeFor(const AllocateByRule& allocate,
                                              std::span<const TensorType* const> arguments) {
  key_.clear();
  for (const TensorType* argument : arguments) {
    key_.push_back(argument->rank());
    key_.insert(key_.end(), argument->shape.begin(), argument->shape.end());
  }
  Entry& entry = entries_[&allocate];
  if (entry.type.is_computed() && entry.key == key_) return entry.type;
  TENON_ASSIGN_OR_RETURN(Shape shape, Evaluate(allocate.rule, arguments));
  TensorType type{allocate.dtype, std::move(shape)};
  TENON_RETURN_IF_ERROR(Validate(type));
  entry.key = key_;
  entry.type = SharedType::Computed(std::move(type));
  return entry.type;
}

}  // namespace tenon::runner
