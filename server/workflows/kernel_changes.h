#ifndef TENON_SERVER_WORKFLOWS_KERNEL_CHANGES_H_
#define TENON_SERVER_WORKFLOWS_KERNEL_CHANGES_H_

#include <vector>

#include "tenon/v1/job.pb.h"

namespace tenon {

// The few kernels that account for most of the time that a model has lost, the largest loss first.
// Each of `trials` compares the same two models, with their profiles.
std::vector<v1::KernelChange> CausesOfSlowdown(const std::vector<v1::BenchResult>& trials);

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_KERNEL_CHANGES_H_
