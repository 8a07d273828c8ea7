package(default_visibility = ["//visibility:public"])

cc_library(
    name = "drawing",
    srcs = [
        "layout.cc",
        "layout.h",
        "svg.cc",
    ],
    hdrs = ["svg.h"],
    deps = ["//base/text"],
)
