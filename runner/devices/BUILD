package(default_visibility = ["//runner:runtime_users"])

cc_library(
    name = "device",
    srcs = ["device.cc"],
    hdrs = ["device.h"],
    deps = [
        "//base:file",
        "//base:status",
    ],
)
