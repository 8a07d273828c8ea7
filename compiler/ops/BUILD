package(default_visibility = ["//compiler:__subpackages__"])

cc_library(
    name = "ops",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    deps = ["//compiler/graph"],
)

cc_test(
    name = "ops_test",
    size = "small",
    srcs = ["ops_test.cc"],
    deps = [
        ":ops",
        "//base/testing",
        "//compiler/testing:graphs",
        "//compiler/testing:workbench",
        "@toolchain//:gtest_main",
    ],
)
