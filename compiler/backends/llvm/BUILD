cc_library(
    name = "llvm",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    visibility = [
        "//compiler/backends/cpu:__pkg__",
        "//compiler/backends/cuda:__pkg__",
    ],
    deps = [
        "//compiler/backends:code",
        "//compiler/loop",
        "@toolchain//:llvm",
    ],
)
