package(default_visibility = ["//visibility:public"])

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        "//base/system:file",
        "@toolchain//:gtest",
    ],
)
