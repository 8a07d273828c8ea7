package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "visit",
    srcs = ["visit.cc"],
    hdrs = ["visit.h"],
    deps = [
        "//base/rpc:channel",
        "//server/services:gate",
    ],
)

cc_library(
    name = "http",
    srcs = [
        "http_server.cc",
        "metrics.cc",
        "metrics.h",
    ],
    hdrs = ["http_server.h"],
    deps = [
        ":visit",
        "//server/scheduler",
        "//server/status_page",
        "@toolchain//:httplib",
    ],
)

cc_test(
    name = "visit_test",
    size = "small",
    srcs = ["visit_test.cc"],
    deps = [
        ":visit",
        "//base/testing",
        "@toolchain//:gtest_main",
    ],
)
