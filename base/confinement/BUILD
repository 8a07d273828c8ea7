package(default_visibility = ["//visibility:public"])

cc_library(
    name = "confinement",
    srcs = [
        "landlock.cc",
        "system_call_filter.cc",
    ],
    hdrs = [
        "landlock.h",
        "system_call_filter.h",
    ],
    deps = [
        "//base/process",
        "@toolchain//:seccomp",
    ],
)
