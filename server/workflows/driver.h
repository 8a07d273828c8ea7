#ifndef TENON_SERVER_WORKFLOWS_DRIVER_H_
#define TENON_SERVER_WORKFLOWS_DRIVER_H_

#include <memory>

#include "server/workflows/workflow_queue.h"

namespace tenon {

class BlobStore;
class Journal;
class TunedSchedules;

// The queue that carries out each Workflow's steps. It stores nothing of its own: a child's
// idempotency key follows from its parent, its number and its spec, so a step that was taken before
// a restart finds the child that it made then. It outwaits a database or a bucket that is away.
std::unique_ptr<WorkflowQueue> StartWorkflowDriver(Journal& journal, BlobStore& blobs,
                                                   const TunedSchedules& schedules);

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_DRIVER_H_
