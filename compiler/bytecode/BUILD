package(default_visibility = ["//compiler:__subpackages__"])

cc_library(
    name = "bytecode",
    srcs = [
        "arena.cc",
        "generate.cc",
        "text.cc",
    ],
    hdrs = [
        "arena.h",
        "generate.h",
    ],
    deps = [
        "//base:kernel_abi",
        "//base:tensor_proto",
        "//compiler/graph",
    ],
)

cc_test(
    name = "bytecode_test",
    size = "small",
    srcs = ["bytecode_test.cc"],
    deps = [
        ":bytecode",
        "//compiler/passes",
        "//compiler/testing:graphs",
        "@toolchain//:gtest_main",
    ],
)
