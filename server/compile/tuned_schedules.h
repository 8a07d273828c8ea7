#ifndef TENON_SERVER_COMPILE_TUNED_SCHEDULES_H_
#define TENON_SERVER_COMPILE_TUNED_SCHEDULES_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "base/home/data_folder.h"

namespace tenon {

namespace v1 {
class TuningRecords;
}  // namespace v1

class JobStore;

// Each group's tuned schedules: in the file that its compile workers read, and in the database if
// other servers share that. Thread-safe, but for Fetch.
class TunedSchedules {
 public:
  TunedSchedules(DataFolder data, JobStore& store) : data_(std::move(data)), store_(store) {}

  // As Jobs.KeepSchedules.
  absl::Status Keep(const std::string& group, const v1::TuningRecords& records) const;

  // See Tuning.revision.
  std::string Revision(const std::string& group) const;

  // Brings in those that other servers have kept. For one thread.
  absl::Status Fetch();

 private:
  absl::Status KeepInFile(const std::string& group, const v1::TuningRecords& records) const;

  const DataFolder data_;
  JobStore& store_;
  int64_t fetched_ = 0;
};

}  // namespace tenon

#endif  // TENON_SERVER_COMPILE_TUNED_SCHEDULES_H_
