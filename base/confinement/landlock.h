// Linux's Landlock, with which a process gives up files, and signals to other processes.

#ifndef TENON_BASE_CONFINEMENT_LANDLOCK_H_
#define TENON_BASE_CONFINEMENT_LANDLOCK_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace tenon {

enum class FileAccess : uint8_t {
  kRead,    // And execute.
  kDevice,  // Read, write and control what is there.
  kWrite,   // Also make and remove files and folders, but no links.
};

// Each rule is for a file, or for a folder and all beneath it. A path that is missing is ignored.
using FileRules = std::vector<std::pair<std::string, FileAccess>>;

inline constexpr int kLandlockWithScopes = 6;

// 0 if the kernel lacks Landlock.
int LandlockVersion();

// Restricts the calling thread, and the threads and processes that it starts from now on.
absl::Status RestrictFiles(const FileRules& rules);

}  // namespace tenon

#endif  // TENON_BASE_CONFINEMENT_LANDLOCK_H_
