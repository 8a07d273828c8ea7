// The features by which jobs are matched to GPUs.
//
// A CUDA device has one for each architecture whose PTX it can run, such as "sm_80". Every GPU has
// one of the first two below, and its host's architecture and features, since a program runs on
// both.

#ifndef TENON_BASE_DEVICES_GPU_FEATURES_H_
#define TENON_BASE_DEVICES_GPU_FEATURES_H_

namespace tenon {

inline constexpr char kRealGpu[] = "hardware";
inline constexpr char kEmulatedGpu[] = "emulated";

// Ten times the major version, plus the minor one.
inline constexpr int kCudaCapabilities[] = {30, 32, 35, 37, 50, 52, 53,  60,  61,  62,  70, 72,
                                            75, 80, 86, 87, 89, 90, 100, 101, 103, 120, 121};

}  // namespace tenon

#endif  // TENON_BASE_DEVICES_GPU_FEATURES_H_
