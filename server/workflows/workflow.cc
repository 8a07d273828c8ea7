#include "server/workflows/workflow.h"

#include "server/workflows/divergence.h"
#include "server/workflows/tune.h"

namespace tenon {

bool HasWorkflow(const v1::JobSpec& spec, const v1::JobResult& result) {
  return spec.kind() == v1::JOB_KIND_TUNE || SeeksDivergence(spec, result);
}

std::unique_ptr<Workflow> MakeWorkflow(const v1::Job& job, const v1::JobSpec& spec,
                                       const v1::JobResult& result, const v1::Manifest& manifest) {
  // What the job and its children have in common. It enforces its own timeout, and they wait for a
  // runner for as long as it would.
  v1::JobSpec shared = spec;
  shared.set_name(job.name());
  shared.set_detached(spec.detached() || spec.timeout_ms() != 0);
  shared.clear_timeout_ms();
  shared.clear_tags();
  return spec.kind() == v1::JOB_KIND_TUNE
             ? MakeTuning(job, std::move(shared))
             : MakeDivergenceSearch(std::move(shared), result, manifest);
}

}  // namespace tenon
