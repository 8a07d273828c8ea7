package(default_visibility = ["//runner/devices:__pkg__"])

cc_library(
    name = "opencl",
    srcs = [
        "api.cc",
        "api.h",
        "gpu_driver.cc",
        "opencl_device.cc",
        "opencl_device.h",
    ],
    hdrs = ["gpu_driver.h"],
    linkopts = ["-ldl"],
    deps = [
        "//base/formats:gpu_library",
        "//runner/devices:gpu",
    ],
)
