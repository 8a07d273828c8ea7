package(default_visibility = ["//visibility:public"])

cc_library(
    name = "status",
    srcs = ["status.cc"],
    hdrs = ["status.h"],
    deps = ["@toolchain//:absl"],
)

cc_library(
    name = "tensor",
    srcs = [
        "dtype.cc",
        "tensor.cc",
    ],
    hdrs = [
        "dtype.h",
        "tensor.h",
    ],
    deps = [":status"],
)

cc_library(
    name = "file",
    srcs = ["file.cc"],
    hdrs = ["file.h"],
    deps = [":status"],
)

cc_library(
    name = "blob",
    srcs = [
        "blob_folder.cc",
        "digest.cc",
    ],
    hdrs = [
        "blob_folder.h",
        "digest.h",
    ],
    deps = [
        ":file",
        "@toolchain//:crypto",
    ],
)

cc_library(
    name = "tensor_proto",
    srcs = ["tensor_proto.cc"],
    hdrs = ["tensor_proto.h"],
    deps = [
        ":blob",
        ":tensor",
        "//proto:artifact",
    ],
)

cc_library(
    name = "kernel_abi",
    hdrs = [
        "cpu_features.h",
        "kernel_abi.h",
    ],
)

cc_library(
    name = "gpu_features",
    hdrs = ["gpu_features.h"],
)

cc_library(
    name = "build_id",
    srcs = ["build_id.cc"],
    hdrs = ["build_id.h"],
    deps = [":status"],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        ":file",
        "@toolchain//:gtest",
    ],
)

cc_test(
    name = "base_test",
    size = "small",
    srcs = ["base_test.cc"],
    deps = [
        ":build_id",
        ":tensor_proto",
        ":testing",
        "@toolchain//:gtest_main",
    ],
)

cc_library(
    name = "daemon_flags",
    hdrs = ["daemon_flags.h"],
    deps = [
        ":completion",
        ":storekeeping",
        ":version",
        "@toolchain//:cli11",
    ],
)

cc_library(
    name = "pause",
    hdrs = ["pause.h"],
)

cc_library(
    name = "storekeeping",
    srcs = [
        "blob_links.cc",
        "eviction.cc",
        "sound_blobs.cc",
    ],
    hdrs = [
        "blob_links.h",
        "eviction.h",
        "sound_blobs.h",
    ],
    deps = [":blob"],
)

cc_library(
    name = "tokens",
    srcs = ["tokens.cc"],
    hdrs = ["tokens.h"],
    deps = [":blob"],
)

cc_library(
    name = "fingerprint",
    srcs = ["fingerprint.cc"],
    hdrs = ["fingerprint.h"],
    deps = [
        ":blob",
        "@toolchain//:protobuf",
    ],
)

cc_library(
    name = "cores",
    hdrs = ["cores.h"],
)

cc_library(
    name = "version",
    hdrs = ["version.h"],
)

cc_library(
    name = "completion",
    srcs = ["completion.cc"],
    hdrs = ["completion.h"],
    deps = [
        "@toolchain//:absl",
        "@toolchain//:cli11",
    ],
)
