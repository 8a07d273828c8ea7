package(default_visibility = ["//runner:runtime_users"])

cc_library(
    name = "emulator",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.cc",
            "emulator.h",
        ],
    ),
    hdrs = ["emulator.h"],
    deps = ["//runner/devices/cuda:driver"],
)

cc_test(
    name = "emulator_test",
    size = "small",
    srcs = ["emulator_test.cc"],
    data = ["testdata/programs.ptx"],
    deps = [
        ":emulator",
        "//base/testing",
        "//runner/devices/cuda",
        "@toolchain//:gtest_main",
    ],
)
