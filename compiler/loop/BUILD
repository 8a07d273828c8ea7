package(default_visibility = ["//compiler:__subpackages__"])

cc_library(
    name = "loop",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    deps = ["//base:tensor"],
)

cc_test(
    name = "loop_test",
    size = "small",
    srcs = ["loop_test.cc"],
    deps = [
        ":loop",
        "//base:testing",
        "@toolchain//:gtest_main",
    ],
)
