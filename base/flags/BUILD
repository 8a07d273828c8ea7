package(default_visibility = ["//visibility:public"])

cc_library(
    name = "completion",
    srcs = ["completion.cc"],
    hdrs = ["completion.h"],
    deps = [
        "@toolchain//:absl",
        "@toolchain//:cli11",
    ],
)

cc_library(
    name = "daemon_flags",
    hdrs = ["daemon_flags.h"],
    deps = [
        ":completion",
        "//base:version",
        "//base/blobs:maintenance",
        "@toolchain//:cli11",
    ],
)
