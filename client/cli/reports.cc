#include "client/cli/reports.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/formats/manifest.h"
#include "client/cli/json.h"
#include "client/cli/module_forms.h"
#include "client/cli/text_layout.h"
#include "client/cli/traffic_table.h"

namespace tenon::cli {
namespace {

using StringMap = google::protobuf::Map<std::string, std::string>;

constexpr int64_t kPreviewedElements = 6;

std::map<std::string, std::string> Sorted(const StringMap& map) { return {map.begin(), map.end()}; }

std::string FormatPairs(const StringMap& map) {
  return absl::StrJoin(Sorted(map), " ", absl::PairFormatter("="));
}

std::string FormatType(const v1::TensorType& type) {
  const auto append_extent = [](std::string* out, int64_t extent) {
    *out += extent < 0 ? "?" : absl::StrCat(extent);
  };
  return absl::StrCat(type.dtype(), "[", absl::StrJoin(type.shape(), ", ", append_extent), "]");
}

// Adds the ports to `rows` too.
Json DescribePorts(const google::protobuf::RepeatedPtrField<v1::Port>& ports, const char* role,
                   const std::vector<std::string>& devices, Table& rows) {
  Json json = Json::array();
  for (const v1::Port& port : ports) {
    json.push_back(TensorJson(port.name(), port.type()));
    std::string text = absl::StrCat(port.name(), ": ", FormatType(port.type()));
    if (port.device() < devices.size()) {
      json.back()["device"] = devices[port.device()];
      if (devices.size() > 1) absl::StrAppend(&text, " on ", devices[port.device()]);
    }
    rows.push_back({role, text});
  }
  return json;
}

std::string Preview(const Tensor& tensor) {
  std::vector<std::string> values;
  for (int64_t i = 0; i < std::min(tensor.element_count(), kPreviewedElements); ++i) {
    if (tensor.dtype().is_float()) {
      values.push_back(absl::StrCat(tensor.GetDouble(i)));
    } else if (tensor.dtype().is_signed()) {
      values.push_back(absl::StrCat(tensor.GetInt(i)));
    } else {
      values.push_back(absl::StrCat(static_cast<uint64_t>(tensor.GetInt(i))));
    }
  }
  if (tensor.element_count() > kPreviewedElements) values.emplace_back("...");
  return absl::StrCat("[", absl::StrJoin(values, ", "), "]");
}

// `text` as comment lines in the language of `module`.
std::string AsComments(std::string_view text, std::string_view module) {
  const std::string_view mark = FormOfModule(module) == ModuleForm::kGraphText ? "//" : "#";
  std::string comments;
  // A name may hold a carriage return, which ends a comment too.
  for (const std::string_view line :
       absl::StrSplit(absl::StripSuffix(text, "\n"), absl::ByAnyChar("\r\n"))) {
    absl::StrAppend(&comments, mark, line.empty() ? "" : " ", line, "\n");
  }
  return comments;
}

// Whether `text` is FILE:LINE:COLUMN.
bool IsPlace(std::string_view text) {
  const auto is_number = [](std::string_view part) {
    return !part.empty() && std::ranges::all_of(part, absl::ascii_isdigit);
  };
  const std::vector<std::string_view> parts = absl::StrSplit(text, ':');
  return parts.size() >= 3 && is_number(parts.back()) && is_number(parts[parts.size() - 2]);
}

std::string KindOf(const v1::Job& job) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::JobKind_Name(job.kind()), "JOB_KIND_"));
}

std::string StateOf(const v1::Job& job) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::JobState_Name(job.state()), "JOB_STATE_"));
}

Json JobJson(const v1::Job& job) {
  Json json = {{"job", job.id()},
               {"state", StateOf(job)},
               {"kind", KindOf(job)},
               {"tags", Sorted(job.tags())},
               {"submit_time_ms", job.submit_time_ms()}};
  if (job.finish_time_ms() != 0) json["finish_time_ms"] = job.finish_time_ms();
  if (!job.runner().empty()) json["runner"] = job.runner();
  if (!job.submitter().empty()) json["submitter"] = job.submitter();
  if (!job.waiting().empty()) json["waiting"] = job.waiting();
  if (job.has_error()) json["message"] = job.error().message();
  return json;
}

std::string FormatJobs(const std::vector<v1::Job>& jobs) {
  Table rows = {{"JOB", "KIND", "STATE", "SUBMITTED", "TOOK", "RUNNER", "TAGS"}};
  for (const v1::Job& job : jobs) {
    const auto took = static_cast<double>(job.finish_time_ms() - job.submit_time_ms());
    rows.push_back(
        {job.id(), KindOf(job), StateOf(job),
         absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixMillis(job.submit_time_ms()),
                          absl::LocalTimeZone()),
         job.finish_time_ms() == 0 ? "" : FormatMilliseconds(std::max(took, 1.0)), job.runner(),
         FormatPairs(job.tags())});
  }
  return FormatTable(rows);
}

Json DeviceJson(const v1::Device& device) {
  return {{"name", device.name()},
          {"kind", device.kind()},
          {"architecture", device.architecture()},
          {"model", device.model()},
          {"cores", device.cores()},
          {"memory_bytes", device.memory_bytes()},
          {"features", ArrayOf(device.features())}};
}

}  // namespace

Report CompileReport(const std::string& job, const v1::CompileResult& result,
                     const v1::Manifest& manifest, const std::string& emitted) {
  Json json = {
      {"artifact", result.artifact().digest()},           {"kernels", result.kernels()},
      {"kernels_compiled", result.kernels_compiled()},    {"compile_ms", result.compile_ms()},
      {"targets", ArrayOf(manifest.targets().targets())}, {"arena_bytes", manifest.arena_bytes()},
      {"prepared_bytes", manifest.prepared_bytes()}};
  Table rows = {{"artifact", result.artifact().digest()}};
  for (const std::string& target : manifest.targets().targets()) rows.push_back({"target", target});
  std::vector<std::string> devices;
  for (const v1::DeviceCode& device : manifest.devices()) devices.emplace_back(DeviceName(device));
  json["devices"] = devices;
  if (!manifest.precision().empty()) {
    json["precision"] = manifest.precision();
    rows.push_back({"precision", manifest.precision()});
  }
  if (devices.size() > 1) rows.push_back({"devices", absl::StrJoin(devices, ", ")});
  json["inputs"] = DescribePorts(manifest.signature().inputs(), "input", devices, rows);
  json["outputs"] = DescribePorts(manifest.signature().outputs(), "output", devices, rows);
  rows.push_back({"memory", absl::StrCat(FormatBytes(manifest.prepared_bytes()), " of weights, ",
                                         FormatBytes(manifest.arena_bytes()), " of arena")});
  rows.push_back({"kernels", absl::StrCat(result.kernels())});
  json["tuned"] = Json::object();
  for (const v1::Kernel& kernel : manifest.kernels()) {
    if (!kernel.schedule().empty()) json["tuned"][kernel.symbol()] = kernel.schedule();
  }
  if (!json["tuned"].empty()) rows.push_back({"tuned", Counted(json["tuned"].size(), "kernel")});
  if (!job.empty()) {
    json["job"] = job;
    rows.push_back({"compiled", absl::StrCat(Counted(result.kernels_compiled(), "kernel"), " in ",
                                             FormatMilliseconds(result.compile_ms()))});
  }
  if (result.has_emitted()) json["emitted"] = emitted;
  return {result.has_emitted() ? emitted : FormatTable(rows), Dump(json)};
}

Report RunReport(const std::string& job, const v1::Execution& execution,
                 const std::vector<NamedTensor>& outputs) {
  Json json = ExecutionJson(job, execution);
  json["outputs"] = Json::array();
  Table rows;
  for (const auto& [name, tensor] : outputs) {
    json["outputs"].push_back(
        {{"name", name}, {"dtype", tensor.dtype().name()}, {"shape", tensor.shape()}});
    rows.push_back({name, tensor.type().ToString(), Preview(tensor)});
  }
  for (const v1::KernelTraffic& launch : execution.traffic()) {
    json["profile"].push_back({{"kernel", launch.symbol()},
                               {"origin", launch.origin()},
                               {"transactions", launch.transactions()},
                               {"least_transactions", launch.least_transactions()},
                               {"shared_requests", launch.shared_requests()},
                               {"bank_conflicts", launch.bank_conflicts()}});
  }
  std::string text = FormatTable(rows);
  if (execution.emulated()) text += "(on an emulated GPU)\n";
  if (!execution.traffic().empty()) absl::StrAppend(&text, "\n", FormatTraffic(execution));
  return {text, Dump(json)};
}

Report PlanReport(const std::string& job, const v1::PlanResult& result,
                  const std::optional<std::string>& module,
                  const std::optional<std::string>& explanation) {
  Json json = {{"job", job},
               {"devices", ArrayOf(result.devices())},
               {"copies", result.copies()},
               {"copied_bytes", result.copied_bytes()}};
  if (module) json["module"] = *module;
  if (explanation) json["explanation"] = *explanation;

  if (module && explanation) {
    return {absl::StrCat(*module, "\n", AsComments(*explanation, *module)), Dump(json)};
  }
  if (module || explanation) return {module ? *module : *explanation, Dump(json)};
  return {FormatTable({{"devices", absl::StrJoin(result.devices(), ", ")},
                       {"copies", absl::StrCat(result.copies())},
                       {"copied", FormatBytes(result.copied_bytes())}}),
          Dump(json)};
}

Report DiffReport(const std::string& job, const v1::DiffResult& result) {
  Json json = {{"job", job}, {"equal", result.equal()}};
  if (result.equal()) return {"no difference\n", Dump(json)};
  json["difference"] = result.difference();
  return {absl::StrCat(absl::StripSuffix(result.difference(), "\n"), "\n"), Dump(json),
          ExitStatus::kAnswerIsNo};
}

Report DetachedReport(const std::string& job) { return {job + "\n", Dump({{"job", job}})}; }

Report JobReport(const v1::Job& job) {
  std::string text = FormatJobs({job});
  if (!job.waiting().empty()) absl::StrAppend(&text, "waiting: ", job.waiting(), "\n");
  if (job.state() == v1::JOB_STATE_FAILED)
    absl::StrAppend(&text, ErrorText(job.error().message()), "\n");
  return {text, Dump(JobJson(job))};
}

Report JobListReport(const std::vector<v1::Job>& jobs) {
  Json list = Json::array();
  for (const v1::Job& job : jobs) list.push_back(JobJson(job));
  return {jobs.empty() ? "no jobs\n" : FormatJobs(jobs), Dump({{"jobs", list}})};
}

Report RunnerListReport(const std::vector<v1::RunnerStatus>& runners) {
  Json list = Json::array();
  Table rows = {{"RUNNER", "DEVICE", "HARDWARE", "JOBS", "ISOLATION", "LABELS"}};
  std::string troubles;
  for (const v1::RunnerStatus& runner : runners) {
    Json names = Json::array(), details = Json::array();
    for (const v1::Device& device : runner.devices()) {
      names.push_back(device.name());
      details.push_back(DeviceJson(device));
      rows.push_back(
          {runner.name(), device.name(),
           absl::StrCat(device.model(), ", ", device.architecture(), ", ",
                        Counted(device.cores(), "core"), ", ", FormatBytes(device.memory_bytes())),
           absl::StrCat(runner.jobs_size()),
           runner.isolation().empty() ? "none" : absl::StrJoin(runner.isolation(), ","),
           FormatPairs(runner.labels())});
    }
    list.push_back({{"name", runner.name()},
                    {"devices", names},
                    {"labels", Sorted(runner.labels())},
                    {"jobs", ArrayOf(runner.jobs())},
                    {"device_details", details},
                    {"isolation", ArrayOf(runner.isolation())}});
    if (runner.unhealthy().empty()) continue;
    list.back()["unhealthy"] = runner.unhealthy();
    absl::StrAppend(&troubles, runner.name(), " takes no work: ", runner.unhealthy(), "\n");
  }
  return {runners.empty() ? "no runners\n" : FormatTable(rows) + troubles,
          Dump({{"runners", list}})};
}

Report NewTokenReport(const Token& token, const std::string& secret) {
  return {secret + "\n", Dump({{"name", token.name}, {"role", token.role}, {"token", secret}})};
}

Report TokenListReport(const std::vector<Token>& tokens) {
  Json list = Json::array();
  Table rows = {{"TOKEN", "ROLE"}};
  for (const Token& token : tokens) {
    list.push_back({{"name", token.name}, {"role", token.role}});
    rows.push_back({token.name, token.role});
  }
  return {tokens.empty() ? "no tokens\n" : FormatTable(rows), Dump({{"tokens", list}})};
}

std::string ErrorText(std::string_view message) {
  const std::string_view first_line = message.substr(0, message.find('\n'));
  // The compiler's messages have this form already.
  if (const size_t end = first_line.find(": error: ");
      end != std::string_view::npos && IsPlace(first_line.substr(0, end))) {
    return std::string(message);
  }
  if (const size_t end = first_line.find(": ");
      end != std::string_view::npos && IsPlace(first_line.substr(0, end))) {
    return absl::StrCat(message.substr(0, end), ": error", message.substr(end));
  }
  return absl::StrCat("error: ", message);
}

Report ErrorReport(const absl::Status& error) {
  const ExitStatus status = ExitStatusOf(error);
  return {"", Dump({{"message", error.message()}, {"exit_status", static_cast<int>(status)}}),
          status};
}

}  // namespace tenon::cli
