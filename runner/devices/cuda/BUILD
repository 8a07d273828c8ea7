package(default_visibility = ["//runner:runtime_users"])

cc_library(
    name = "driver",
    srcs = ["driver.cc"],
    hdrs = ["driver.h"],
    linkopts = ["-ldl"],
    deps = ["//runner/devices:device"],
)

cc_library(
    name = "cuda",
    srcs = [
        "cuda_device.cc",
        "management.cc",
        "stream.cc",
        "stream.h",
    ],
    hdrs = [
        "cuda_device.h",
        "management.h",
    ],
    deps = [
        ":driver",
        "//base/formats:gpu_library",
        "//runner/devices:gpu",
    ],
)
