cc_library(
    name = "opencl",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    visibility = ["//compiler/backends:__pkg__"],
    deps = [
        "//compiler/backends/gpu",
        "//compiler/target",
    ],
)
