package(default_visibility = ["//compiler:__subpackages__"])

cc_library(
    name = "strategies",
    srcs = [
        "cpu/blocking.cc",
        "cpu/chain.cc",
        "cpu/chain.h",
        "cpu/contraction.cc",
        "cpu/schedules.cc",
        "cpu/window.cc",
        "cpu/window.h",
        "cpu/winograd.cc",
        "cpu/winograd.h",
        "epilogue.h",
        "gpu/product.cc",
        "gpu/product.h",
        "gpu/schedules.cc",
        "gpu/schedules.h",
        "gpu/tiling.cc",
        "gpu/tiling.h",
        "kernel.cc",
        "tensor_facts.h",
    ],
    hdrs = [
        "cpu/blocking.h",
        "cpu/contraction.h",
        "cpu/schedules.h",
        "kernel.h",
        "knobs.h",
    ],
    deps = [
        "//compiler/graph",
        "//compiler/loop/gpu",
        "//compiler/ops",
        "//compiler/target",
    ],
)
