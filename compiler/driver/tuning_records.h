// The schedules that tuning has found, in one file that any number of processes may share.

#ifndef TENON_COMPILER_DRIVER_TUNING_RECORDS_H_
#define TENON_COMPILER_DRIVER_TUNING_RECORDS_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace tenon::v1 {
class TuningRecords;
}  // namespace tenon::v1

namespace tenon {

inline constexpr uint32_t kTuningRecordsVersion = 2;

class TuningFile {
 public:
  // That of a server's data folder.
  static TuningFile In(const std::string& data_folder) { return In(data_folder, data_folder); }
  // That of a group's folder. Until the group keeps a schedule, it has those of the data folder.
  static TuningFile In(const std::string& folder, const std::string& data_folder) {
    return {folder + "/tuning.pb", data_folder + "/tuning.pb"};
  }

  // The file that Read reads now.
  const std::string& Source() const;

  // An input error for records of a newer version, or beyond what a compiler could have listed.
  static absl::Status Validate(const v1::TuningRecords& records);

  // A file that is missing has none.
  absl::StatusOr<v1::TuningRecords> Read() const;

  // Adds or replaces schedules, and syncs.
  absl::Status Keep(const v1::TuningRecords& records) const;

  // Changes whenever the records do. Empty if there have never been any.
  std::string Revision() const;

 private:
  TuningFile(std::string path, std::string inherited)
      : path_(std::move(path)), inherited_(std::move(inherited)) {}

  std::string path_;
  std::string inherited_;
};

}  // namespace tenon

#endif  // TENON_COMPILER_DRIVER_TUNING_RECORDS_H_
