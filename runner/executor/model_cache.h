#ifndef TENON_RUNNER_EXECUTOR_MODEL_CACHE_H_
#define TENON_RUNNER_EXECUTOR_MODEL_CACHE_H_

#include <cstdint>
#include <list>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/blobs/digest.h"
#include "runner/vm/model.h"

namespace tenon::runner {

// The models that were used last. The one in use stays whatever its size. Those besides it are
// bounded in number and in bytes, so that earlier jobs add little to a job's peak memory.
class ModelCache {
 public:
  explicit ModelCache(int64_t spare_bytes) : spare_bytes_(spare_bytes) {}

  // The model of this artifact, valid until the next call. If it is not here, `load` is called,
  // after others have made room.
  absl::StatusOr<Model*> Get(const BlobId& artifact,
                             absl::FunctionRef<absl::StatusOr<Model>()> load);

  void Clear() { entries_.clear(); }

 private:
  struct Entry {
    BlobId artifact;
    Model model;
  };

  // Drops the least recently used models that pass the bounds.
  void Trim();

  const int64_t spare_bytes_;
  std::list<Entry> entries_;  // The most recently used first.
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_MODEL_CACHE_H_
