cc_library(
    name = "gpu",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    visibility = [
        "//compiler/backends/cuda:__pkg__",
        "//compiler/backends/opencl:__pkg__",
    ],
    deps = [
        "//base/formats:gpu_library",
        "//compiler/backends:backend",
    ],
)
