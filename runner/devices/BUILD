package(default_visibility = ["//runner:runtime_users"])

cc_library(
    name = "device",
    srcs = ["device.cc"],
    hdrs = [
        "address_book.h",
        "device.h",
        "driver_library.h",
        "traffic.h",
    ],
    deps = [
        "//base:status",
        "//base/system:file",
    ],
)

cc_library(
    name = "gpu",
    srcs = ["gpu.cc"],
    hdrs = ["gpu.h"],
    deps = [
        "//base/devices:gpu_features",
        "//runner/devices/cpu",
    ],
)

cc_library(
    name = "discovery",
    srcs = ["discovery.cc"],
    hdrs = ["discovery.h"],
    deps = [
        "//runner/devices/cuda",
        "//runner/devices/cuda/emulator",
        "//runner/devices/opencl",
    ],
)
