package(default_visibility = ["//compiler:users"])

cc_library(
    name = "target",
    srcs = [
        "config.cc",
        "tags.cc",
        "tags.h",
        "target.cc",
        "target_map.cc",
    ],
    hdrs = [
        "config.h",
        "dot_products.h",
        "target.h",
        "target_map.h",
    ],
    deps = [
        ":virtual_device",
        "//base:tensor",
        "//base/devices:kernel_abi",
        "//proto:artifact",
    ],
)

cc_test(
    name = "target_test",
    size = "small",
    srcs = [
        "config_test.cc",
        "target_test.cc",
    ],
    deps = [
        ":target",
        "//base/testing",
        "@toolchain//:gtest_main",
    ],
)

cc_library(
    name = "virtual_device",
    srcs = ["virtual_device.cc"],
    hdrs = ["virtual_device.h"],
    deps = [
        "//base:status",
        "//base/devices:kinds",
    ],
)
