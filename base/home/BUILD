package(default_visibility = ["//visibility:public"])

cc_library(
    name = "home",
    srcs = ["home.cc"],
    hdrs = ["home.h"],
    deps = ["@toolchain//:absl"],
)
