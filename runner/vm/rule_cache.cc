#include "runner/vm/rule_cache.h"

#include <utility>
#include <variant>

#include "base/status.h"

namespace tenon::runner {

RuleCache::RuleCache(std::span<const Routine> routines) {
  for (const Routine& routine : routines) {
    for (const Instruction& instruction : routine.instructions)
      most_types_ += std::holds_alternative<AllocateByRule>(instruction) ? 2 : 0;
  }
}

absl::StatusOr<SharedType> RuleCache::TypeFor(const AllocateByRule& allocate,
                                              std::span<const TensorType* const> arguments) {
  key_.assign(1, allocate.rule_number);
  for (const TensorType* argument : arguments) {
    key_.push_back(argument->rank());
    for (const int64_t extent : argument->shape) key_.push_back(extent);
  }
  if (const auto known = types_.find(key_); known != types_.end()) return known->second;
  TENON_ASSIGN_OR_RETURN(Shape shape, Evaluate(*allocate.rule, arguments));
  TensorType type{allocate.dtype, std::move(shape)};
  TENON_RETURN_IF_ERROR(Validate(type));
  if (types_.size() == most_types_) types_.clear();
  return types_[key_] = SharedType::Computed(std::move(type));
}

}  // namespace tenon::runner
