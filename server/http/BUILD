package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "page_access",
    srcs = ["page_access.cc"],
    hdrs = ["page_access.h"],
    deps = [
        "//base/rpc:address",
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
        ":page_access",
        "//server/scheduler",
        "//server/status_page",
        "@toolchain//:httplib",
    ],
)

cc_test(
    name = "page_access_test",
    size = "small",
    srcs = ["page_access_test.cc"],
    deps = [
        ":page_access",
        "//base/testing",
        "@toolchain//:gtest_main",
    ],
)
