#include "client/cli/check/settings.h"

#include <filesystem>

#include "base/formats/user_file.h"
#include "base/status.h"
#include "client/cli/flag_values.h"
#include "client/cli/json.h"

namespace tenon::cli {
namespace {

// The entry for the whole target, or else for its kind.
Json EntryFor(const Json& by_target, const std::string& target) {
  return by_target.value(target, by_target.value(target.substr(0, target.find(' ')), Json()));
}

// As a flag would have it.
std::string TextOf(const Json& value) {
  return value.is_string() ? value.get<std::string>() : Dump(value);
}

absl::Status Apply(const std::string& key, const Json& value, JobRequest& request) {
  if (key == "rtol" || key == "atol") {
    TENON_ASSIGN_OR_RETURN(const double tolerance, ParseTolerance(TextOf(value)));
    std::optional<double>& own = key == "rtol" ? request.rtol : request.atol;
    own = own.value_or(tolerance);
  } else if (key == "timeout") {
    TENON_ASSIGN_OR_RETURN(const absl::Duration timeout, ParseDuration(TextOf(value)));
    if (request.timeout == absl::ZeroDuration()) request.timeout = timeout;
  } else if (key == "dims") {
    if (!value.is_object()) return InputError("it must be an object, such as {\"batch\": 1}");
    for (const auto& [name, extent] : value.items()) {
      TENON_ASSIGN_OR_RETURN(const auto dimension, ParseDimension(name + "=" + TextOf(extent)));
      AddDimension(dimension.first, dimension.second, request.compile);
    }
  } else if (key != "known_failure") {
    return InputError(
        "there is no such setting; there are rtol, atol, dims, timeout, known_failure and targets");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ApplyAll(Json settings, const std::string& target,
                                     JobRequest& request) {
  const Json by_target = settings.value("targets", Json::object());
  settings.erase("targets");
  if (const Json own = EntryFor(by_target, target); !own.is_null())
    settings.update(own, /*merge_objects=*/true);
  for (const auto& [key, value] : settings.items())
    TENON_RETURN_IF_ERROR(Annotate(Apply(key, value, request), key));
  Json reason = settings.value("known_failure", Json());
  if (reason.is_object()) reason = EntryFor(reason, target);
  return reason.is_null() ? "" : reason.get<std::string>();
}

}  // namespace

absl::StatusOr<std::string> ApplySettings(const std::string& folder, const std::string& target,
                                          JobRequest& request) {
  const std::string path = folder + "/tenon.json";
  if (std::error_code ignored; folder.empty() || !std::filesystem::exists(path, ignored)) return "";
  TENON_ASSIGN_OR_RETURN(const MappedFile file, OpenUserFile(path));
  try {
    absl::StatusOr<std::string> reason = ApplyAll(
        Json::parse(file.bytes(), nullptr, true, /*ignore_comments=*/true), target, request);
    return reason.ok() ? std::move(reason) : Annotate(reason.status(), path);
  } catch (const Json::exception& error) {
    return InputError(path, ": ", ReasonOf(error));
  }
}

}  // namespace tenon::cli
