#ifndef TENON_RUNNER_DEVICES_CPU_SHARED_OBJECT_H_
#define TENON_RUNNER_DEVICES_CPU_SHARED_OBJECT_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace tenon::runner {

// An ELF shared object, loaded from memory. It may use libc and libm without naming them.
class SharedObject {
 public:
  static absl::StatusOr<std::unique_ptr<SharedObject>> Load(std::string_view bytes);

  SharedObject(const SharedObject&) = delete;
  SharedObject& operator=(const SharedObject&) = delete;
  ~SharedObject();

  // The address of an exported symbol, or null.
  void* Find(const std::string& symbol) const;

 private:
  explicit SharedObject(int descriptor);

  // The loader knows a library by its path, so it would answer a reused descriptor number with the
  // earlier library. The descriptor therefore stays open for as long as the library is loaded.
  int descriptor_;
  std::string path_;
  void* handle_ = nullptr;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_DEVICES_CPU_SHARED_OBJECT_H_
