package(default_visibility = ["//compiler:__subpackages__"])

cc_library(
    name = "loop",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    deps = ["//base:tensor"],
)
