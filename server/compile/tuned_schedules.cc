#include "server/compile/tuned_schedules.h"

#include <map>
#include <vector>

#include "base/status.h"
#include "base/system/file.h"
#include "compiler/driver/tuning_records.h"
#include "server/store/job_store.h"

namespace tenon {

absl::Status TunedSchedules::Keep(const std::string& group,
                                  const v1::TuningRecords& records) const {
  TENON_RETURN_IF_ERROR(TuningFile::Validate(records));
  TENON_RETURN_IF_ERROR(KeepInFile(group, records));
  return store_.is_shared() ? store_.ShareSchedules({group, records}) : absl::OkStatus();
}

std::string TunedSchedules::Revision(const std::string& group) const {
  return TuningFile::In(data_.PathOf(group), data_.path()).Revision();
}

absl::Status TunedSchedules::Fetch() {
  TENON_ASSIGN_OR_RETURN(const std::vector<GroupSchedules> shared,
                         store_.SharedSchedules(fetched_));
  // The empty name comes first, and its schedules are what each group starts with.
  std::map<std::string, v1::TuningRecords> by_group;
  for (const auto& [group, records] : shared) by_group[group].MergeFrom(records);
  absl::Status status;
  for (const auto& [group, records] : by_group) status.Update(KeepInFile(group, records));
  if (status.ok() && !shared.empty()) fetched_ = std::ssize(shared);
  return status;
}

absl::Status TunedSchedules::KeepInFile(const std::string& group,
                                        const v1::TuningRecords& records) const {
  const std::string folder = data_.PathOf(group);
  TENON_RETURN_IF_ERROR(MakePrivateFolder(folder));
  return TuningFile::In(folder, data_.path()).Keep(records);
}

}  // namespace tenon
