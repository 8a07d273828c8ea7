package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "sql",
    srcs = [
        "schema.cc",
        "sql.cc",
    ],
    hdrs = [
        "schema.h",
        "sql.h",
    ],
    deps = ["//base:status"],
)

cc_library(
    name = "store",
    srcs = [
        "job_store.cc",
        "journal.cc",
        "old_jobs.cc",
        "rows.h",
    ],
    hdrs = [
        "job_store.h",
        "job_view.h",
        "journal.h",
    ],
    deps = [
        ":sql",
        "//base/system:pause",
        "//proto:job_service",
    ],
)

cc_library(
    name = "sqlite",
    srcs = [
        "sqlite.cc",
        "sqlite_connection.cc",
    ],
    hdrs = [
        "sqlite.h",
        "sqlite_connection.h",
    ],
    deps = [
        ":sql",
        "//base/process",
        "//base/system:file",
        "@toolchain//:sqlite",
    ],
)

cc_library(
    name = "postgres",
    srcs = ["postgres.cc"],
    hdrs = ["postgres.h"],
    deps = [
        ":sql",
        "@toolchain//:postgres",
    ],
)

# tests/farm/test_stores.py runs it against PostgreSQL as well.
cc_test(
    name = "store_test",
    size = "small",
    srcs = ["job_store_test.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":postgres",
        ":sqlite",
        ":store",
        "//base/testing",
        "@toolchain//:gtest_main",
    ],
)
