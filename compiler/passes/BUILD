package(default_visibility = ["//compiler:__subpackages__"])

cc_library(
    name = "passes",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = ["passes.h"],
    deps = [
        "//compiler/ops",
    ],
)

cc_test(
    name = "passes_test",
    size = "small",
    srcs = ["passes_test.cc"],
    deps = [
        ":passes",
        "//compiler/syntax:print",
        "//compiler/testing:graphs",
        "@toolchain//:gtest_main",
    ],
)
