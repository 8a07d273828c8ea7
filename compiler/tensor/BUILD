package(default_visibility = [
    "//compiler:__subpackages__",
    "//examples:__pkg__",
])

cc_library(
    name = "tensor",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    deps = ["//compiler/loop"],
)

cc_test(
    name = "tensor_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":tensor",
        "//base/testing",
        "//compiler/testing:execute",
        "//compiler/testing:graphs",
        "@toolchain//:gtest_main",
    ],
)
