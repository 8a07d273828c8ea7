#include "runner/devices/cpu/shared_object.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "base/status.h"

namespace tenon::runner {
namespace {

// MFD_CLOEXEC. The toolchain's C library is older than memfd_create.
constexpr unsigned kCloseOnExec = 1;

}  // namespace

SharedObject::SharedObject(int descriptor)
    : descriptor_(descriptor), path_(absl::StrCat("/proc/self/fd/", descriptor)) {}

absl::StatusOr<std::unique_ptr<SharedObject>> SharedObject::Load(std::string_view bytes) {
  // The linker drops libm from a program that does not call it.
  static const void* const libm = dlopen(LIBM_SO, RTLD_NOW | RTLD_GLOBAL);
  if (libm == nullptr) return absl::InternalError("cannot load " LIBM_SO);

  const int descriptor = static_cast<int>(syscall(SYS_memfd_create, "tenon-kernels", kCloseOnExec));
  if (descriptor < 0) {
    return absl::InternalError(
        absl::ErrnoToStatus(errno, "cannot make a file in memory").message());
  }
  std::unique_ptr<SharedObject> object(new SharedObject(descriptor));
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return absl::ErrnoToStatus(errno, "cannot copy the artifact's library");
    bytes.remove_prefix(written);
  }
  object->handle_ = dlopen(object->path_.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (object->handle_ == nullptr) {
    return InputError("cannot load the artifact's library: ", dlerror());
  }
  return object;
}

SharedObject::~SharedObject() {
  if (handle_ != nullptr) {
    dlclose(handle_);
    // A library may refuse to be unloaded, and then keeps its descriptor for good.
    if (dlopen(path_.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr) return;
  }
  close(descriptor_);
}

void* SharedObject::Find(const std::string& symbol) const { return dlsym(handle_, symbol.c_str()); }

}  // namespace tenon::runner
