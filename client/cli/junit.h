#ifndef TENON_CLIENT_CLI_JUNIT_H_
#define TENON_CLIENT_CLI_JUNIT_H_

#include <string>
#include <vector>

namespace tenon::cli {

struct JunitCase {
  std::string target;
  std::string name;
  double seconds = 0;
  std::string element;  // "failure", "error" or "skipped". Empty if it passed.
  std::string message;
  std::string details;
};

// JUnit's XML, with a suite for each target.
std::string JunitOf(const std::vector<JunitCase>& all);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_JUNIT_H_
