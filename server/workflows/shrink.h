// Cuts a wrong part of a model down to a module that people can send on.

#ifndef TENON_SERVER_WORKFLOWS_SHRINK_H_
#define TENON_SERVER_WORKFLOWS_SHRINK_H_

#include <vector>

#include "server/workflows/suspects.h"
#include "tenon/v1/job.pb.h"

namespace tenon {

// The parts that have all of this one's nodes but one.
std::vector<Origins> WithOneNodeLess(const Origins& part);

// A plan that writes the module of a check of parts as graph text.
v1::JobSpec ExportModule(v1::JobSpec check);

// From a check of one part, that part's nodes, and the result of its ExportModule.
v1::Reproducer ReproducerOf(const v1::JobSpec& check, const Origins& nodes,
                            const v1::PlanResult& exported);

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_SHRINK_H_
