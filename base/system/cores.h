#ifndef TENON_BASE_SYSTEM_CORES_H_
#define TENON_BASE_SYSTEM_CORES_H_

#include <sched.h>
#include <unistd.h>

#include <algorithm>

namespace tenon {

// The number of cores that this process may run on.
inline int UsableCores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN)));
}

}  // namespace tenon

#endif  // TENON_BASE_SYSTEM_CORES_H_
