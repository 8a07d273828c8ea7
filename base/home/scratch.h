#ifndef TENON_BASE_HOME_SCRATCH_H_
#define TENON_BASE_HOME_SCRATCH_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/process/descriptor.h"

namespace tenon {

// A folder that lasts as long as this object. If its process is killed, a later one removes it.
class Scratch {
 public:
  static absl::StatusOr<std::unique_ptr<Scratch>> Create(const std::string& parent);
  ~Scratch();

  const std::string& path() const { return path_; }

 private:
  Scratch(std::string path, Descriptor lock);

  const std::string path_;
  const Descriptor lock_;
};

}  // namespace tenon

#endif  // TENON_BASE_HOME_SCRATCH_H_
