package(default_visibility = ["//visibility:public"])

cc_library(
    name = "error_proto",
    srcs = ["error_proto.cc"],
    hdrs = ["error_proto.h"],
    deps = [
        "//base:status",
        "//proto:job",
    ],
)

cc_library(
    name = "protocol",
    hdrs = ["protocol.h"],
)

cc_library(
    name = "credentials",
    srcs = ["credentials.cc"],
    hdrs = ["credentials.h"],
    deps = ["//base:status"],
)

cc_library(
    name = "tsan_ordering",
    srcs = ["tsan_ordering.cc"],
    deps = ["@toolchain//:grpc"],
    alwayslink = True,
)

cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    deps = ["@toolchain//:absl"],
)

cc_library(
    name = "channel",
    srcs = ["channel.cc"],
    hdrs = ["channel.h"],
    deps = [
        ":address",
        ":credentials",
        ":protocol",
        ":tsan_ordering",
        "@toolchain//:crypto",
        "@toolchain//:grpc",
    ],
)

cc_library(
    name = "blob_client",
    srcs = ["blob_client.cc"],
    hdrs = ["blob_client.h"],
    deps = [
        ":channel",
        "//base/blobs:folder",
        "//base/formats:tensor_proto",
        "//proto:blob_service_grpc",
    ],
)

cc_library(
    name = "tokens",
    srcs = ["tokens.cc"],
    hdrs = ["tokens.h"],
    deps = ["//base/blobs:folder"],
)
