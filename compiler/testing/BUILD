package(
    default_testonly = True,
    default_visibility = ["//compiler:__subpackages__"],
)

cc_library(
    name = "graphs",
    srcs = [
        "graphs.cc",
        "random_graph.cc",
    ],
    hdrs = [
        "dice.h",
        "graphs.h",
        "random_graph.h",
    ],
    deps = ["//compiler/ops"],
)

cc_library(
    name = "random_open_graph",
    srcs = [
        "random_open_graph.cc",
        "twin_graphs.cc",
    ],
    hdrs = [
        "random_open_graph.h",
        "twin_graphs.h",
    ],
    deps = [":graphs"],
)

cc_library(
    name = "workbench",
    srcs = ["workbench.cc"],
    hdrs = ["workbench.h"],
    deps = [
        ":graphs",
        "//base/testing",
        "//compiler/driver:compile",
        "//compiler/syntax:module_proto",
        "//compiler/syntax:print",
        "//compiler/user_kernel:module",
        "//runner/devices:discovery",
        "//runner/vm",
    ],
)

cc_library(
    name = "execute",
    srcs = ["execute.cc"],
    hdrs = ["execute.h"],
    deps = [
        "//compiler/backends:table",
        "//runner/devices/cpu",
    ],
)

cc_library(
    name = "loop_functions",
    srcs = ["loop_functions.cc"],
    hdrs = ["loop_functions.h"],
    deps = ["//compiler/graph"],
)

cc_library(
    name = "random_program",
    srcs = ["random_program.cc"],
    hdrs = ["random_program.h"],
    deps = ["@toolchain//:absl"],
)

cc_library(
    name = "planted_faults",
    srcs = ["planted_faults.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//compiler/driver:test_hooks",
        "//compiler/ops",
    ],
    alwayslink = True,
)
