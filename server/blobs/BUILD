package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "blobs",
    srcs = [
        "blob_store.cc",
        "bucket.cc",
    ],
    hdrs = [
        "blob_store.h",
        "bucket.h",
    ],
    deps = [
        "//base:storekeeping",
        "//base/formats:manifest",
        "//proto:job",
        "@toolchain//:s3",
    ],
)
