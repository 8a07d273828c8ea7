cc_library(
    name = "cuda",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    linkopts = ["-ldl"],
    visibility = ["//compiler/backends:__pkg__"],
    deps = [
        "//base/formats:gpu_library",
        "//base/process",
        "//base/system:file",
        "//compiler/backends/gpu",
        "//compiler/backends/llvm",
        "//compiler/target",
        "//proto:compile",
        "@toolchain//:llvm",
    ],
)
