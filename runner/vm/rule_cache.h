#ifndef TENON_RUNNER_VM_RULE_CACHE_H_
#define TENON_RUNNER_VM_RULE_CACHE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "runner/vm/instruction.h"
#include "runner/vm/value.h"

namespace tenon::runner {

// Remembers what each shape rule gave last. So shapes are worked out once for each size of the
// inputs, and a call that repeats one allocates nothing for them.
class RuleCache {
 public:
  // A valid type. The instruction must outlive this.
  absl::StatusOr<SharedType> TypeFor(const AllocateByRule& allocate,
                                     std::span<const TensorType* const> arguments);

 private:
  struct Entry {
    std::vector<int64_t> key;  // Each argument's rank, and then its extents.
    SharedType type;
  };

  absl::flat_hash_map<const AllocateByRule*, Entry> entries_;
  std::vector<int64_t> key_;  // It keeps its capacity.
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_RULE_CACHE_H_
