package(default_visibility = ["//visibility:public"])

cc_library(
    name = "folder",
    srcs = [
        "blob_folder.cc",
        "digest.cc",
    ],
    hdrs = [
        "blob_folder.h",
        "digest.h",
    ],
    deps = [
        "//base/system:file",
        "@toolchain//:crypto",
    ],
)

cc_library(
    name = "maintenance",
    srcs = [
        "blob_links.cc",
        "blob_verifier.cc",
        "eviction.cc",
    ],
    hdrs = [
        "blob_links.h",
        "blob_verifier.h",
        "eviction.h",
    ],
    deps = [
        ":folder",
        "//base/system:parallel",
    ],
)

cc_library(
    name = "fingerprint",
    srcs = ["fingerprint.cc"],
    hdrs = ["fingerprint.h"],
    deps = [
        ":folder",
        "@toolchain//:protobuf",
    ],
)
