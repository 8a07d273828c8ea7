package(default_visibility = ["//compiler:users"])

cc_library(
    name = "target",
    srcs = [
        "cpu_model.cc",
        "target.cc",
        "target_map.cc",
    ],
    hdrs = [
        "cpu_model.h",
        "target.h",
        "target_map.h",
    ],
    deps = [
        "//base:kernel_abi",
        "//base:tensor",
        "//proto:artifact",
    ],
)

cc_test(
    name = "target_test",
    size = "small",
    srcs = ["target_test.cc"],
    deps = [
        ":target",
        "//base:testing",
        "@toolchain//:gtest_main",
    ],
)
