package(default_visibility = [
    "//compiler:__subpackages__",
    "//examples:__pkg__",
])

cc_library(
    name = "loop",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    deps = [
        "//base:tensor",
        "//base/text",
    ],
)

cc_test(
    name = "loop_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":loop",
        "//base/testing",
        "@toolchain//:gtest_main",
    ],
)
