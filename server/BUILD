package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "fingerprint",
    srcs = ["fingerprint.cc"],
    hdrs = ["fingerprint.h"],
    deps = [
        "//base:blob",
        "@toolchain//:protobuf",
    ],
)

cc_library(
    name = "held_blobs",
    srcs = ["held_blobs.cc"],
    hdrs = ["held_blobs.h"],
    deps = ["//base/formats:manifest"],
)

cc_library(
    name = "server",
    srcs = ["server.cc"],
    hdrs = ["server.h"],
    deps = [
        "//server/compile:worker_pool",
        "//server/services",
        "//server/store:sqlite",
        "@toolchain//:grpc_reflection",
    ],
)

cc_binary(
    name = "tenon-server",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":server",
        "//base/home",
        "//server/compile:worker",
        "@toolchain//:cli11",
    ],
)
