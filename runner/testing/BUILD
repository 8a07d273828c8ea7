package(
    default_testonly = True,
    default_visibility = ["//runner:__subpackages__"],
)

cc_binary(
    name = "libkernels.so",
    srcs = ["kernels.cc"],
    linkshared = True,
    deps = ["//base/devices:kernel_abi"],
)

cc_library(
    name = "artifacts",
    srcs = ["artifacts.cc"],
    hdrs = ["artifacts.h"],
    data = [":libkernels.so"],
    deps = [
        "//base/formats:tensor_proto",
        "//proto:artifact",
    ],
)
