package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "held_blobs",
    srcs = ["held_blobs.cc"],
    hdrs = ["held_blobs.h"],
    deps = ["//base/formats:manifest"],
)

cc_library(
    name = "server",
    srcs = [
        "group_migration.cc",
        "group_migration.h",
        "housekeeping.cc",
        "housekeeping.h",
        "job_trimmer.cc",
        "job_trimmer.h",
        "peering.cc",
        "peering.h",
        "server.cc",
    ],
    hdrs = ["server.h"],
    deps = [
        "//base/confinement",
        "//base/home:data_folder",
        "//server/compile:shared_compiles",
        "//server/compile:worker_pool",
        "//server/http",
        "//server/services",
        "//server/store:postgres",
        "//server/store:sqlite",
        "//server/workflows:driver",
        "@toolchain//:grpc_reflection",
    ],
)

cc_binary(
    name = "tenon-server",
    visibility = ["//visibility:public"],
    deps = [":main"],
)

cc_library(
    name = "main",
    srcs = ["main.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":server",
        "//base/flags:daemon_flags",
        "//base/home",
        "//server/compile:worker",
        "@toolchain//:cli11",
    ],
)
