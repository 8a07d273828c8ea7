package(default_visibility = ["//runner/devices/cuda:__pkg__"])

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
    deps = [
        "//base/system:rounding",
        "//runner/devices/cuda:driver",
    ],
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
