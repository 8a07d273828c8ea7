package(default_visibility = ["//visibility:public"])

cc_library(
    name = "home",
    srcs = ["home.cc"],
    hdrs = ["home.h"],
    deps = ["@toolchain//:absl"],
)

cc_library(
    name = "data_folder",
    srcs = [
        "data_folder.cc",
        "scratch.cc",
    ],
    hdrs = [
        "data_folder.h",
        "scratch.h",
    ],
    deps = [
        "//base/blobs:maintenance",
        "//base/process",
    ],
)

cc_test(
    name = "home_test",
    size = "small",
    srcs = ["data_folder_test.cc"],
    deps = [
        ":data_folder",
        "//base/testing",
        "@toolchain//:gtest_main",
    ],
)
