// One file as a blob of several folders, so that its bytes are stored once.

#ifndef TENON_BASE_BLOBS_BLOB_LINKS_H_
#define TENON_BASE_BLOBS_BLOB_LINKS_H_

#include "absl/status/status.h"
#include "base/blobs/blob_folder.h"

namespace tenon {

// Whether the blob's files in the two folders are hard links to one inode.
bool IsLinked(const BlobFolder& from, const BlobFolder& to, const BlobId& id);

// Hard-links the blob from `from` into `to`, atomically. The file becomes read-only, since whoever
// could write to it in one folder would change it in all. With `sync`, the link outlasts a crash.
absl::Status Link(const BlobFolder& from, const BlobFolder& to, const BlobId& id,
                  bool sync = false);

}  // namespace tenon

#endif  // TENON_BASE_BLOBS_BLOB_LINKS_H_
