// Keeps a process that handles a client's code or files away from the rest of its machine.

#ifndef TENON_BASE_CONFINEMENT_CONFINEMENT_H_
#define TENON_BASE_CONFINEMENT_CONFINEMENT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "base/confinement/landlock.h"

namespace tenon {

struct Confinement {
  // What it may reach, besides the system's libraries and its description of the hardware.
  FileRules files;
  // Folders of programs and libraries to read as well. One that holds `scratch` is left out, since
  // it would hold the whole data folder, with other groups' files.
  std::vector<std::string> software;
  std::string scratch;  // A folder of its own, within the data folder.
  bool starts_programs = false;
  // Whether root may still write to a file that is read-only, or another user's.
  bool overrides_permissions = true;
};

// The kinds of access that Confine can take away on this kernel. See Hello.isolation.
std::vector<std::string> AvailableIsolation();

// Confines this process for good, with Landlock and seccomp. It must have one thread.
absl::Status Confine(Confinement confinement);

// The environment to start a confined process with: this one's variables for the C library and for
// Tenon, and those that start with one of `prefixes`. The rest may hold secrets, and so may one
// whose name says so, which is also left out.
std::vector<std::string> ConfinedEnvironment(const std::vector<std::string_view>& prefixes);

// The folders in which the package of the program or library at `path` has its other files.
std::vector<std::string> PackageFoldersOf(const std::string& path);

}  // namespace tenon

#endif  // TENON_BASE_CONFINEMENT_CONFINEMENT_H_
