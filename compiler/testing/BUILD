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
        "graphs.h",
        "random_graph.h",
    ],
    deps = ["//compiler/ops"],
)

cc_library(
    name = "workbench",
    srcs = ["workbench.cc"],
    hdrs = ["workbench.h"],
    deps = [
        ":graphs",
        "//base:testing",
        "//compiler:compile",
        "//compiler/graph:module_proto",
        "//runner/devices/cpu",
        "//runner/vm",
    ],
)
