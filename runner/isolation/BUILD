package(default_visibility = ["//runner:__subpackages__"])

cc_library(
    name = "isolation",
    srcs = ["isolation.cc"],
    hdrs = ["isolation.h"],
    deps = [
        "//base/confinement",
        "//base/system:file",
        "//runner/devices:discovery",
    ],
)
