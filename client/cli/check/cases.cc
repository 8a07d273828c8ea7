#include "client/cli/check/cases.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;

constexpr char kModelFile[] = "model.onnx";

absl::StatusOr<std::set<fs::path>> List(const fs::path& folder) {
  std::set<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    paths.insert(entry->path());
  }
  if (error) return InputError("cannot read ", folder.string(), ": ", error.message());
  return paths;
}

// The paths that are named by `prefix`, a number and `suffix`, in the order of their numbers.
std::vector<std::string> Numbered(const std::set<fs::path>& paths, std::string_view prefix,
                                  std::string_view suffix) {
  std::multimap<int, std::string> by_number;
  for (const fs::path& path : paths) {
    const std::string name = path.filename();
    std::string_view rest = name;
    if (int number = 0; absl::ConsumePrefix(&rest, prefix) && absl::ConsumeSuffix(&rest, suffix) &&
                        absl::SimpleAtoi(rest, &number)) {
      by_number.emplace(number, path);
    }
  }
  std::vector<std::string> ordered;
  ordered.reserve(by_number.size());
  for (const auto& [number, path] : by_number) ordered.push_back(path);
  return ordered;
}

// `visited` holds the real paths of the folders above, since a link may lead back to one.
absl::Status AddCases(const fs::path& folder, const fs::path& name, std::vector<fs::path> visited,
                      std::vector<CheckCase>& cases) {
  std::error_code ignored;
  const fs::path real = fs::canonical(folder, ignored);
  if (std::ranges::count(visited, real) > 0) return absl::OkStatus();
  visited.push_back(real);

  TENON_ASSIGN_OR_RETURN(const std::set<fs::path> children, List(folder));
  const std::vector<std::string> data_sets = Numbered(children, "test_data_set_", "");
  if (!children.contains(folder / kModelFile) && data_sets.empty()) {
    for (const fs::path& child : children) {
      if (!fs::is_directory(child, ignored) || child.filename().string().starts_with('.')) continue;
      TENON_RETURN_IF_ERROR(AddCases(child, name / child.filename(), visited, cases));
    }
    return absl::OkStatus();
  }

  cases.push_back({.name = name.empty() ? real.filename() : name,
                   .model = folder / kModelFile,
                   .folder = folder});
  for (const std::string& data_set : data_sets) {
    TENON_ASSIGN_OR_RETURN(const std::set<fs::path> files, List(data_set));
    cases.back().data_sets.push_back({.name = fs::path(data_set).filename(),
                                      .inputs = Numbered(files, "input_", ".pb"),
                                      .expected = Numbered(files, "output_", ".pb"),
                                      .folder = data_set});
  }
  return absl::OkStatus();
}

// The first of KIND_0.pb, KIND_1.pb, ... that is not among `files`.
std::string FirstMissing(const std::vector<std::string>& files, std::string_view kind) {
  for (size_t number = 0;; ++number) {
    std::string name = absl::StrCat(kind, "_", number, ".pb");
    if (number == files.size() || fs::path(files[number]).filename() != name) return name;
  }
}

}  // namespace

absl::StatusOr<std::vector<DataSet>> DataSetsOf(const CheckCase& found,
                                                const std::vector<std::string>& inputs,
                                                const std::vector<std::string>& expected) {
  if (found.data_sets.empty()) return std::vector{DataSet{.inputs = inputs, .expected = expected}};
  if (inputs.empty() && expected.empty()) return found.data_sets;
  return InputError(
      "the folder brings its own inputs and outputs; to use --input or --expect, name ",
      found.model);
}

absl::Status CheckIsWhole(const DataSet& data, size_t inputs, size_t outputs) {
  if (data.expected.size() < outputs) {
    return InputError(data.folder, ": ", FirstMissing(data.expected, "output"),
                      " is missing; a data set needs every output, and --record writes them");
  }
  if (data.inputs.size() < inputs) {
    return InputError(data.folder, ": ", FirstMissing(data.inputs, "input"),
                      " is missing; a data set needs every input");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<CheckCase>> FindCheckCases(const std::vector<std::string>& paths) {
  std::vector<CheckCase> cases;
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (!fs::is_directory(path, ignored)) {
      cases.push_back({.name = path, .model = path});
      continue;
    }
    const size_t before = cases.size();
    TENON_RETURN_IF_ERROR(AddCases(path, "", {}, cases));
    if (cases.size() == before) {
      return InputError("there is no ", kModelFile, " in ", path, " or in the folders below it");
    }
  }
  // Two suites may have a name in common.
  std::map<std::string, int> uses;
  for (const CheckCase& found : cases) ++uses[found.name];
  for (CheckCase& found : cases) {
    if (uses[found.name] > 1) found.name = found.model;
  }
  return cases;
}

}  // namespace tenon::cli
