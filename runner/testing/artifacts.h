// Hand-written artifacts around the kernels of kernels.cc.

#ifndef TENON_RUNNER_TESTING_ARTIFACTS_H_
#define TENON_RUNNER_TESTING_ARTIFACTS_H_

#include <string>
#include <string_view>

#include "base/blobs/blob_folder.h"
#include "base/tensor.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon::runner {

// Merges a text proto. In it, VECTOR stands for the type float32[16], OPEN for float32[?], and
// INTEGER for the scalar int64.
void Merge(std::string_view text, google::protobuf::Message* message);

// The bytes of the kernels' library.
std::string TestLibrary();

// float32[16]: start, start + step, ...
Tensor Ramp(double start, double step);

// A manifest with the given signature and a `main` of eight registers, both as texts for Merge. Its
// library is written to `blobs`, and its `prepare` does nothing. Its kernels are, by index:
//   0 add(float32[16], float32[16]) -> float32[16]    3 edition() -> uint8[8]
//   1 power_of_two(float32[16]) -> float32[16]        4 crash()
//   2 take(float32[16], int64[2]) -> float32[2]       5 hang()
//   6 sum(int64, int64) -> int64                      7 less(int64, int64) -> bool
//   8 count_on(float32[?]) -> float32[?], which is its input and then each further element's index
v1::Manifest TestManifest(const BlobFolder& blobs, std::string_view signature,
                          std::string_view main);

// y = x + 2^Ramp(0, 1) + Ramp(bias, 0), through an arena. `prepare` computes the power from
// constant 0, and puts constant 1, the bias, straight into a slot. Both are blobs.
v1::Manifest OffsetManifest(const BlobFolder& blobs, double bias);

// A model with no inputs or outputs, which launches one kernel that has no parameters.
v1::Manifest LaunchManifest(const BlobFolder& blobs, int kernel);

// Takes a path as uint8[1024] and a port as int64, and gives an errno, or 0, for each of: reading
// that file, writing it, connecting to that port on loopback, signalling its parent, and finding
// TENON_TOKEN.
v1::Manifest ReachingManifest(const BlobFolder& blobs);

// Writes the manifest as a blob.
v1::BlobRef Store(const v1::Manifest& manifest, const BlobFolder& blobs);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_TESTING_ARTIFACTS_H_
