#include "client/cli/fan_out.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "base/status.h"
#include "base/system/parallel.h"
#include "client/cli/reports.h"
#include "tenon/v1/job_service.pb.h"

namespace tenon::cli {
namespace {

constexpr size_t kMaxCasesAtOnce = 64;
// They compile while the others run.
constexpr size_t kCasesBeyondDevices = 2;

// A deadline must not run out behind the command's own cases.
size_t CasesAtOnce(bool has_deadline, Farm& farm) {
  const absl::StatusOr<const Client*> client = farm.client();
  if (!client.ok()) return 1;
  size_t runners = 0;
  size_t devices = 0;
  for (const v1::RunnerStatus& runner :
       (*client)->ListRunners().value_or(std::vector<v1::RunnerStatus>())) {
    ++runners;
    devices += runner.devices_size();
  }
  return std::clamp<size_t>(has_deadline ? runners : devices + kCasesBeyondDevices, 1,
                            kMaxCasesAtOnce);
}

}  // namespace

void FanOut(size_t count, bool has_deadline, const Arguments& arguments, Farm& farm,
            absl::FunctionRef<void(size_t)> perform, absl::FunctionRef<void(size_t)> announce) {
  if (count > 1) farm.progress().Count(0, count);
  // The models that share a meta table are for one thread.
  const size_t threads = count > 1 && arguments.meta.empty() ? CasesAtOnce(has_deadline, farm) : 1;
  std::mutex announcing;
  size_t done = 0;
  ParallelFor(count, threads, [&](size_t i) {
    perform(i);
    const std::lock_guard lock(announcing);
    announce(i);
    if (count > 1) farm.progress().Count(++done, count);
  });
}

void NoticeError(const std::string& name, const absl::Status& error, Farm& farm) {
  if (error.ok()) return;
  const bool names_case = error.message().starts_with(name);
  farm.progress().Notice(ErrorText(Annotate(error, names_case ? "" : name).message()));
}

}  // namespace tenon::cli
