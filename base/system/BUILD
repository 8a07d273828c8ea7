package(default_visibility = ["//visibility:public"])

cc_library(
    name = "file",
    srcs = [
        "file.cc",
        "temporary_folder.cc",
    ],
    hdrs = [
        "file.h",
        "temporary_folder.h",
    ],
    deps = ["//base:status"],
)

cc_library(
    name = "build_id",
    srcs = ["build_id.cc"],
    hdrs = ["build_id.h"],
    deps = ["//base:status"],
)

cc_library(
    name = "cores",
    hdrs = ["cores.h"],
)

cc_library(
    name = "parallel",
    hdrs = ["parallel.h"],
    deps = ["//base:status"],
)

cc_library(
    name = "pause",
    hdrs = ["pause.h"],
)

cc_library(
    name = "rounding",
    hdrs = ["rounding.h"],
)
