package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "blobs",
    srcs = [
        "blob_set.cc",
        "blob_store.cc",
        "bucket.cc",
    ],
    hdrs = [
        "blob_set.h",
        "blob_store.h",
        "bucket.h",
    ],
    deps = [
        "//base/blobs:fingerprint",
        "//base/formats:manifest",
        "//base/home:data_folder",
        "//proto:job",
        "@toolchain//:s3",
    ],
)
