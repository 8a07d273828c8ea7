// The calls of a check: the job's own is the first, and those of CheckSettings.data_sets follow.

#ifndef TENON_SERVER_WORKFLOWS_DATA_SETS_H_
#define TENON_SERVER_WORKFLOWS_DATA_SETS_H_

#include "tenon/v1/job.pb.h"

namespace tenon {

inline int DataSetCount(const v1::JobSpec& check) { return 1 + check.check().data_sets_size(); }

// A check of one alone, with no workflow, for the targets that `result` resolved.
v1::JobSpec CheckOfDataSet(v1::JobSpec check, const v1::JobResult& result, int data_set);

// The same, of the model with probes. Every size is compiled in.
v1::JobSpec ProbeOfDataSet(const v1::JobSpec& check, const v1::JobResult& result, int data_set,
                           const v1::Probing& probing);

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_DATA_SETS_H_
