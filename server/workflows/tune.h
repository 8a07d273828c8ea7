#ifndef TENON_SERVER_WORKFLOWS_TUNE_H_
#define TENON_SERVER_WORKFLOWS_TUNE_H_

#include <memory>

#include "server/workflows/workflow.h"

namespace tenon {

// Times the model, and then runs each trial of a ScheduleSearch as a benchmark on the same runner.
// `job` gives the start of the budget and the seed, so a second search tries other things first.
std::unique_ptr<Workflow> MakeTuning(const v1::Job& job, v1::JobSpec spec);

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_TUNE_H_
