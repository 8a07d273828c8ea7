// What `tenon check` is to check.

#ifndef TENON_CLIENT_CLI_CHECK_CASES_H_
#define TENON_CLIENT_CLI_CHECK_CASES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace tenon::cli {

// The files of one call of a model, in order.
struct DataSet {
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> expected;
  std::string folder;  // Empty if the files were named by themselves.
};

struct CheckCase {
  std::string name;
  std::string model;
  std::string folder;              // Empty if the model was named by itself.
  std::vector<DataSet> data_sets;  // Those that its folder brings, if any.
};

// A path is a model; a folder with a model.onnx and any test_data_set_N/{input,output}_N.pb; or a
// suite, which has such folders at any depth, and whose cases are named by their paths within it.
// A folder with no case is an input error. Nothing is read yet.
absl::StatusOr<std::vector<CheckCase>> FindCheckCases(const std::vector<std::string>& paths);

// Those of the case's folder, or else one of the files that are given.
absl::StatusOr<std::vector<DataSet>> DataSetsOf(const CheckCase& found,
                                                const std::vector<std::string>& inputs,
                                                const std::vector<std::string>& expected);

// An input error that names a missing file, unless the data set's folder has one for each of so
// many inputs and outputs.
absl::Status CheckIsWhole(const DataSet& data, size_t inputs, size_t outputs);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_CHECK_CASES_H_
