#include "base/process/device_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>

#include "absl/strings/str_cat.h"

namespace tenon {
namespace {

Descriptor Lock(const std::string& path, int mode, absl::FunctionRef<bool()> pause) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0666));
  while (flock(file.number(), mode | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || !pause()) return {};
  }
  return file;
}

}  // namespace

Descriptor LockDevice(const std::string& data_folder, std::string_view device, bool alone,
                      absl::FunctionRef<bool()> pause) {
  const std::string stem = absl::StrCat(data_folder, "/", device);
  // A process holds the turnstile while it waits for the lock, so that none can overtake it.
  const Descriptor turnstile = Lock(stem + ".turnstile", LOCK_EX, pause);
  if (turnstile.number() < 0) return {};
  return Lock(stem + ".lock", alone ? LOCK_EX : LOCK_SH, pause);
}

bool IsBenchmarkWaiting(const std::string& data_folder, std::string_view device) {
  bool is_wanted = false;
  Lock(absl::StrCat(data_folder, "/", device, ".turnstile"), LOCK_SH, [&] {
    is_wanted = true;
    return false;
  });
  return is_wanted;
}

}  // namespace tenon
