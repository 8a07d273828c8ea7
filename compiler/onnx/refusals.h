#ifndef TENON_COMPILER_ONNX_REFUSALS_H_
#define TENON_COMPILER_ONNX_REFUSALS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace tenon::onnx_import {

// The error of a node that cannot be looked at, since it needs the output of one that was refused.
// It is never shown.
absl::Status Blocked();

// Whether the conversion of other nodes goes on after this error.
bool IsRefusal(const absl::Status& status);

// The nodes of one graph that are not supported, for one error that lists them all.
class Refusals {
 public:
  // Nodes of one `kind` are listed once.
  void Add(const absl::Status& refusal, std::string_view kind);

  // OK if there is none.
  absl::Status ToStatus() const;

 private:
  struct Group {
    std::string kind;
    absl::Status first;
    int64_t count = 1;
  };

  std::vector<Group> groups_;
  bool is_blocked_ = false;
};

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_REFUSALS_H_
