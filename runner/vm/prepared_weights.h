// What a model's routine `prepare` left in its slots, so that a later load can do without it.

#ifndef TENON_RUNNER_VM_PREPARED_WEIGHTS_H_
#define TENON_RUNNER_VM_PREPARED_WEIGHTS_H_

#include <cstdint>
#include <vector>

#include "base/system/file.h"
#include "base/tensor.h"

namespace tenon::runner {

struct PreparedWeights {
  struct Slot {
    TensorType type;
    int64_t offset;  // A multiple of kBufferAlignment. The tensor lies within the file.
  };

  MappedFile file;
  std::vector<Slot> slots;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_PREPARED_WEIGHTS_H_
