package(default_visibility = ["//compiler:__subpackages__"])

cc_library(
    name = "types",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.cc",
            "infer.h",
        ],
    ),
    hdrs = ["infer.h"],
    deps = ["//compiler/graph"],
)

cc_test(
    name = "types_test",
    size = "small",
    srcs = ["types_test.cc"],
    deps = [
        ":types",
        "//base/testing",
        "//compiler/syntax:parse",
        "@toolchain//:gtest_main",
    ],
)
