#ifndef TENON_RUNNER_VM_DECODE_H_
#define TENON_RUNNER_VM_DECODE_H_

#include "absl/status/statusor.h"
#include "base/blobs/blob_folder.h"
#include "runner/vm/executable.h"

namespace tenon::v1 {
class Manifest;
}  // namespace tenon::v1

namespace tenon::runner {

// The manifest as plain structs that pass Verify. It trusts nothing: a malformed manifest is an
// input error, and one of a newer version is unsupported. Of `blobs` it reads only bound values.
absl::StatusOr<Executable> Decode(const v1::Manifest& manifest, const BlobSource& blobs);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_DECODE_H_
