package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "store",
    srcs = ["journal.cc"],
    hdrs = [
        "job_store.h",
        "journal.h",
    ],
    deps = [
        "//base:status",
        "//proto:job_service",
    ],
)

cc_library(
    name = "sqlite",
    srcs = [
        "sqlite.cc",
        "sqlite_job_store.cc",
    ],
    hdrs = [
        "sqlite.h",
        "sqlite_job_store.h",
    ],
    deps = [
        ":store",
        "//base/process",
        "@toolchain//:sqlite",
    ],
)

cc_test(
    name = "store_test",
    size = "small",
    srcs = ["job_store_test.cc"],
    deps = [
        ":sqlite",
        "//base:testing",
        "@toolchain//:gtest_main",
    ],
)
