#ifndef TENON_RUNNER_VM_RULE_CACHE_H_
#define TENON_RUNNER_VM_RULE_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "runner/vm/executable.h"
#include "runner/vm/value.h"

namespace tenon::runner {

// Remembers what the shape rules gave lately. So a shape is worked out once for all the layers that
// have it, and a call that repeats the sizes of the last allocates nothing for them.
class RuleCache {
 public:
  explicit RuleCache(std::span<const Routine> routines);

  // A valid type.
  absl::StatusOr<SharedType> TypeFor(const AllocateByRule& allocate,
                                     std::span<const TensorType* const> arguments);

 private:
  // The rule's number, and then each argument's rank and extents.
  using Key = std::vector<int64_t>;

  size_t most_types_ = 0;
  absl::flat_hash_map<Key, SharedType> types_;
  Key key_;  // It keeps its capacity.
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_RULE_CACHE_H_
