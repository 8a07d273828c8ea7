// The schedules that tuning has found, in one file that any number of processes may share.

#ifndef TENON_COMPILER_TUNING_RECORDS_H_
#define TENON_COMPILER_TUNING_RECORDS_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace tenon::v1 {
class TuningRecords;
}  // namespace tenon::v1

namespace tenon {

inline constexpr uint32_t kTuningRecordsVersion = 1;

class TuningFile {
 public:
  // That of a server's data folder.
  static TuningFile In(const std::string& data_folder) {
    return TuningFile(data_folder + "/tuning.pb");
  }

  // An input error for records of a newer version, or beyond what a compiler could have listed.
  static absl::Status Validate(const v1::TuningRecords& records);

  // A file that is missing has none.
  absl::StatusOr<v1::TuningRecords> Read() const;

  // Adds or replaces schedules, and syncs.
  absl::Status Keep(const v1::TuningRecords& records) const;

  // Changes whenever the records do. Empty if there have never been any.
  std::string Revision() const;

 private:
  explicit TuningFile(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace tenon

#endif  // TENON_COMPILER_TUNING_RECORDS_H_
