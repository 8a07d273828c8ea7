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
            "program_fixture.h",
        ],
    ),
    hdrs = ["emulator.h"],
    deps = [
        "//base:status",
        "//base/system:rounding",
        "//runner/devices/cuda:driver",
    ],
)

cc_test(
    name = "emulator_test",
    size = "small",
    srcs = glob(["*_test.cc"]) + ["program_fixture.h"],
    data = glob(["testdata/*.ptx"]),
    deps = [
        ":emulator",
        "//base/testing",
        "//runner/devices/cuda",
        "@toolchain//:gtest_main",
    ],
)
