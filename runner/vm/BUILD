package(default_visibility = ["//runner:runtime_users"])

cc_library(
    name = "vm",
    srcs = [
        "decode.cc",
        "decode.h",
        "interpreter.cc",
        "model.cc",
        "pack_weights.cc",
        "pack_weights.h",
        "signature.cc",
        "verify.cc",
        "verify.h",
    ],
    hdrs = [
        "executable.h",
        "interpreter.h",
        "model.h",
        "signature.h",
    ],
    deps = [
        "//base:blob",
        "//base:kernel_abi",
        "//base:status",
        "//base:tensor",
        "//base:tensor_proto",
        "//base/formats:manifest",
        "//proto:artifact",
        "//runner/devices:device",
    ],
)

cc_test(
    name = "vm_test",
    size = "small",
    srcs = ["vm_test.cc"],
    deps = [
        ":vm",
        "//base:testing",
        "//runner/devices/cpu",
        "//runner/testing:artifacts",
        "@toolchain//:gtest_main",
    ],
)
