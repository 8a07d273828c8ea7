#ifndef TENON_SERVER_COMPILE_SHARED_COMPILES_H_
#define TENON_SERVER_COMPILE_SHARED_COMPILES_H_

#include <memory>

#include "server/blobs/blob_store.h"
#include "server/compile/compile_queue.h"

namespace tenon {

// A queue that gives `workers` one order for all of a group's that are equal and in flight
// together, unless they ask for no cache. The blobs of a result reach every server before anyone is
// told of it.
std::unique_ptr<CompileQueue> ShareCompiles(std::unique_ptr<CompileQueue> workers,
                                            BlobStore& blobs);

}  // namespace tenon

#endif  // TENON_SERVER_COMPILE_SHARED_COMPILES_H_
