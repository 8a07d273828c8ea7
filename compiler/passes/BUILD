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
        "//compiler/target",
    ],
)
