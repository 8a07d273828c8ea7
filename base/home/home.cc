#include "base/home/home.h"

#include <cstdlib>

#include "absl/strings/str_cat.h"

namespace tenon {

absl::StatusOr<std::string> DefaultHome() {
  constexpr struct {
    const char* variable;
    const char* suffix;
  } kChoices[] = {{"TENON_HOME", ""}, {"XDG_CACHE_HOME", "/tenon"}, {"HOME", "/.cache/tenon"}};
  for (const auto& [variable, suffix] : kChoices) {
    const char* const folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0') return absl::StrCat(folder, suffix);
  }
  return absl::FailedPreconditionError("there is no folder for Tenon's data; set TENON_HOME");
}

}  // namespace tenon
