package(default_visibility = ["//visibility:public"])

cc_library(
    name = "confinement",
    srcs = [
        "confinement.cc",
        "landlock.cc",
        "system_call_filter.cc",
    ],
    hdrs = [
        "confinement.h",
        "landlock.h",
        "system_call_filter.h",
    ],
    deps = [
        "//base/process",
        "@toolchain//:seccomp",
    ],
)

cc_test(
    name = "confinement_test",
    size = "small",
    srcs = ["confinement_test.cc"],
    deps = [
        ":confinement",
        "//base/testing",
        "@toolchain//:gtest_main",
    ],
)
