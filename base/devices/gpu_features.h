// The features by which jobs are matched to GPUs.
//
// A CUDA device has a feature for each architecture whose PTX it can run, such as "sm_80". Every
// GPU has kRealGpu or kEmulatedGpu, and its host's architecture and features, since a program runs
// on both.

#ifndef TENON_BASE_DEVICES_GPU_FEATURES_H_
#define TENON_BASE_DEVICES_GPU_FEATURES_H_

namespace tenon {

inline constexpr char kRealGpu[] = "hardware";
inline constexpr char kEmulatedGpu[] = "emulated";

// CUDA's compute capabilities, with 8.6 as 86.
inline constexpr int kCudaCapabilities[] = {30, 32, 35, 37, 50, 52, 53,  60,  61,  62,  70, 72,
                                            75, 80, 86, 87, 89, 90, 100, 101, 103, 120, 121};

}  // namespace tenon

#endif  // TENON_BASE_DEVICES_GPU_FEATURES_H_
