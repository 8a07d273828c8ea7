package(default_visibility = ["//visibility:public"])

cc_library(
    name = "kernel_abi",
    hdrs = [
        "cpu_features.h",
        "kernel_abi.h",
    ],
)

cc_library(
    name = "gpu_features",
    hdrs = ["gpu_features.h"],
)

cc_library(
    name = "kinds",
    hdrs = ["kinds.h"],
)
