#ifndef TENON_BASE_HOME_SCRATCH_H_
#define TENON_BASE_HOME_SCRATCH_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/process/descriptor.h"
#include "base/system/temporary_folder.h"

namespace tenon {

// A TemporaryFolder that does not outlast a crash for long: if its process is killed, the next
// Create in the same parent removes it.
class Scratch {
 public:
  static absl::StatusOr<std::unique_ptr<Scratch>> Create(const std::string& parent);

  const std::string& path() const { return folder_.path(); }

 private:
  Scratch(Descriptor lock, TemporaryFolder folder);

  const Descriptor lock_;  // Declared first, so that it is held until the folder has gone.
  const TemporaryFolder folder_;
};

}  // namespace tenon

#endif  // TENON_BASE_HOME_SCRATCH_H_
