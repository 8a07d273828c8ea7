package(default_visibility = [
    "//compiler:__subpackages__",
    "//examples:__pkg__",
])

cc_library(
    name = "prepare",
    srcs = [
        "prepare.cc",
        "sizes.cc",
        "widen.cc",
        "widen.h",
    ],
    hdrs = [
        "prepare.h",
        "sizes.h",
    ],
    deps = ["//compiler/graph"],
)

cc_library(
    name = "kernel_proto",
    srcs = [
        "decode.cc",
        "decode_loops.cc",
        "decode_tensors.cc",
        "encode.cc",
        "node_table.cc",
        "node_table.h",
    ],
    hdrs = ["kernel_proto.h"],
    deps = [
        ":prepare",
        "//proto:compile",
    ],
)

cc_library(
    name = "module",
    srcs = ["module.cc"],
    hdrs = ["module.h"],
    deps = [":kernel_proto"],
)

cc_test(
    name = "user_kernel_test",
    size = "medium",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":module",
        "//compiler/testing:loop_functions",
        "//compiler/testing:workbench",
        "//runner/executor",
        "@toolchain//:gtest_main",
    ],
)
