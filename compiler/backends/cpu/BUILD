cc_library(
    name = "cpu",
    srcs = glob(
        ["**/*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["**/*.h"]),
    visibility = ["//compiler/backends:__pkg__"],
    deps = [
        "//base/devices:kernel_abi",
        "//base/devices:kinds",
        "//base/system:file",
        "//compiler/backends:backend",
        "//compiler/backends/llvm",
        "//compiler/target",
        "@toolchain//:llvm",
    ],
)

cc_test(
    name = "cpu_test",
    size = "small",
    srcs = ["cpu_test.cc"],
    deps = [
        ":cpu",
        "//base/testing",
        "//compiler/passes",
        "//compiler/testing:execute",
        "//compiler/testing:graphs",
        "@toolchain//:gtest_main",
    ],
)
