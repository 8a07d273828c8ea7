package(default_visibility = ["//compiler:__subpackages__"])

cc_library(
    name = "graph",
    srcs = [
        "attributes.cc",
        "builtin.cc",
        "constants.cc",
        "expr.cc",
        "extent.cc",
        "extent_of_expr.cc",
        "extent_variables.cc",
        "inputs.cc",
        "kernel_shapes.cc",
        "loop_function.cc",
        "name_pattern.cc",
        "op.cc",
        "op_call.cc",
        "origin.cc",
        "own_loops.cc",
        "scopes.cc",
        "type.cc",
        "walk.cc",
    ],
    hdrs = [
        "attributes.h",
        "builtin.h",
        "constants.h",
        "expr.h",
        "extent.h",
        "extent_variables.h",
        "imported.h",
        "inputs.h",
        "kernel_shapes.h",
        "loop_function.h",
        "module.h",
        "name_pattern.h",
        "op.h",
        "op_call.h",
        "origin.h",
        "own_loops.h",
        "scopes.h",
        "source_node.h",
        "type.h",
        "walk.h",
    ],
    deps = [
        "//base/blobs:folder",
        "//compiler/target:virtual_device",
        "//compiler/tensor",
    ],
)

cc_library(
    name = "equality",
    srcs = ["equality.cc"],
    hdrs = ["equality.h"],
    deps = [
        ":graph",
        "//base/text",
    ],
)

cc_test(
    name = "graph_test",
    size = "small",
    srcs = [
        "extent_test.cc",
        "graph_test.cc",
    ],
    deps = [
        ":graph",
        "//base/testing",
        "@toolchain//:gtest_main",
    ],
)
