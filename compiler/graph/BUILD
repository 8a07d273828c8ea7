package(default_visibility = ["//compiler:__subpackages__"])

cc_library(
    name = "graph",
    srcs = [
        "constants.cc",
        "expr.cc",
        "inputs.cc",
        "text.cc",
        "walk.cc",
    ],
    hdrs = [
        "attributes.h",
        "constants.h",
        "expr.h",
        "imported.h",
        "inputs.h",
        "op.h",
        "text.h",
        "walk.h",
    ],
    deps = [
        "//base:blob",
        "//compiler/tensor",
    ],
)

cc_library(
    name = "module_proto",
    srcs = ["module_proto.cc"],
    hdrs = ["module_proto.h"],
    deps = [
        ":graph",
        "//base:tensor_proto",
        "//compiler/ops",
        "//proto:compile",
    ],
)

cc_test(
    name = "graph_test",
    size = "small",
    srcs = ["graph_test.cc"],
    deps = [
        ":module_proto",
        "//base:testing",
        "//compiler/testing:graphs",
        "@toolchain//:gtest_main",
    ],
)
