package(default_visibility = ["//visibility:public"])

cc_library(
    name = "status",
    srcs = ["status.cc"],
    hdrs = ["status.h"],
    deps = ["@toolchain//:absl"],
)

cc_library(
    name = "tensor",
    srcs = [
        "coded/types.cc",
        "dtype.cc",
        "tensor.cc",
    ],
    hdrs = [
        "coded/types.h",
        "dtype.h",
        "tensor.h",
    ],
    deps = [":status"],
)

cc_library(
    name = "version",
    hdrs = ["version.h"],
)

cc_test(
    name = "base_test",
    size = "small",
    srcs = ["base_test.cc"],
    deps = [
        ":tensor",
        "//base/blobs:folder",
        "//base/devices:kinds",
        "//base/rpc:address",
        "//base/system:build_id",
        "//base/testing",
        "//base/text",
        "@toolchain//:gtest_main",
    ],
)
