#include "server/workflows/shrink.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text/job_words.h"

namespace tenon {
namespace {

std::string ReplayScript(const v1::JobSpec& check) {
  std::string command = "tenon check model.rly --input inputs.safetensors";
  const auto add = [&](std::string_view flag, const std::string& value) {
    if (!value.empty()) absl::StrAppend(&command, " ", flag, " ", ShellQuoted(value));
  };
  const v1::TargetMap& targets = check.compile().targets();
  for (const std::string& target : targets.targets()) add("--target", target);
  add("--host", targets.host());
  add("--default-device", targets.default_device());
  add("--precision", check.compile().precision());
  return absl::StrCat("#!/bin/sh\ncd \"$(dirname \"$0\")\" && exec ", command,
                      check.emulate() ? " --emulate" : "", " \"$@\"\n");
}

}  // namespace

std::vector<Origins> WithOneNodeLess(const Origins& part) {
  std::vector<Origins> smaller(part.size(), part);
  for (int64_t i = 0; i < std::ssize(smaller); ++i) smaller[i].erase(smaller[i].begin() + i);
  return smaller;
}

v1::JobSpec ExportModule(v1::JobSpec check) {
  v1::JobSpec plan = std::move(check);
  plan.set_kind(v1::JOB_KIND_PLAN);
  plan.clear_inputs();
  plan.mutable_plan()->set_form(v1::PlanSettings::FORM_GRAPH_TEXT);
  return plan;
}

v1::Reproducer ReproducerOf(const v1::JobSpec& check, const Origins& nodes,
                            const v1::PlanResult& exported) {
  v1::Reproducer reproducer;
  reproducer.mutable_nodes()->Assign(nodes.begin(), nodes.end());
  *reproducer.mutable_module() = exported.module();
  *reproducer.mutable_inputs() = check.inputs();
  reproducer.set_script(ReplayScript(check));
  return reproducer;
}

}  // namespace tenon
