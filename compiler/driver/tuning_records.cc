#include "compiler/driver/tuning_records.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <map>
#include <tuple>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "base/system/file.h"
#include "tenon/v1/compile.pb.h"

namespace tenon {
namespace {

constexpr size_t kMaxScheduleBytes = 4096;
// Every compile reads them all.
constexpr int kMaxSchedules = 100'000;

}  // namespace

absl::Status TuningFile::Validate(const v1::TuningRecords& records) {
  if (records.format_version() > kTuningRecordsVersion) {
    return InputError("the tuning records have version ", records.format_version(),
                      ", and this Tenon knows up to version ", kTuningRecordsVersion);
  }
  if (records.schedules_size() > kMaxSchedules)
    return InputError("there may be at most ", kMaxSchedules, " tuned schedules");
  for (const v1::KernelSchedule& schedule : records.schedules()) {
    if (schedule.symbol().empty() || schedule.device().empty() ||
        schedule.ByteSizeLong() > kMaxScheduleBytes)
      return InputError("a schedule needs a symbol and a device, in at most ", kMaxScheduleBytes,
                        " bytes");
  }
  return absl::OkStatus();
}

const std::string& TuningFile::Source() const {
  return access(path_.c_str(), F_OK) == 0 ? path_ : inherited_;
}

absl::StatusOr<v1::TuningRecords> TuningFile::Read() const {
  v1::TuningRecords records;
  const absl::StatusOr<MappedFile> file = MappedFile::Open(Source());
  if (absl::IsNotFound(file.status())) return records;
  TENON_RETURN_IF_ERROR(file.status());
  const absl::Status status =
      records.ParseFromString(file->bytes()) ? Validate(records) : InputError("it is corrupt");
  if (status.ok()) return records;
  return absl::FailedPreconditionError(
      absl::StrCat(Source(), ": ", status.message(), "\n  hint: remove it, or give --no-tuning"));
}

absl::Status TuningFile::Keep(const v1::TuningRecords& records) const {
  const int lock = open((path_ + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (lock < 0) return absl::ErrnoToStatus(errno, path_);
  const absl::Cleanup unlock = [lock] { close(lock); };
  if (flock(lock, LOCK_EX) != 0) return absl::ErrnoToStatus(errno, path_);

  TENON_ASSIGN_OR_RETURN(v1::TuningRecords all, Read());
  all.MergeFrom(records);
  std::map<std::tuple<std::string, std::string, std::string, uint32_t>, const v1::KernelSchedule*>
      latest;
  for (const v1::KernelSchedule& schedule : all.schedules())
    latest[{schedule.device(), schedule.symbol(), schedule.product(), schedule.threads()}] =
        &schedule;
  v1::TuningRecords kept;
  kept.set_format_version(kTuningRecordsVersion);
  for (const auto& [key, schedule] : latest) {
    if (!schedule->settings().empty()) *kept.add_schedules() = *schedule;
  }
  TENON_RETURN_IF_ERROR(Validate(kept));
  TENON_ASSIGN_OR_RETURN(const auto file,
                         PendingFile::Create(std::filesystem::path(path_).parent_path()));
  TENON_RETURN_IF_ERROR(file->Append(kept.SerializeAsString()));
  return file->Commit(path_, /*sync=*/true);
}

std::string TuningFile::Revision() const {
  struct stat file{};
  if (stat(Source().c_str(), &file) != 0) return "";
  return absl::StrCat(file.st_ino, " ", file.st_size, " ", file.st_mtim.tv_sec, ".",
                      file.st_mtim.tv_nsec);
}

}  // namespace tenon
