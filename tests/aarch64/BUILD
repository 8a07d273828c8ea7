cc_library(
    name = "qemu_device",
    testonly = True,
    srcs = ["qemu_device.cc"],
    hdrs = ["qemu_device.h"],
    data = ["launcher.c"],
    deps = [
        "//base/devices:kernel_abi",
        "//base/process",
        "//proto:artifact",
        "//runner/devices:device",
    ],
)

cc_test(
    name = "aarch64_test",
    size = "small",
    srcs = ["aarch64_test.cc"],
    deps = [
        ":qemu_device",
        "//base/formats:manifest",
        "//base/testing",
        "//compiler/driver:compile",
        "//runner/executor",
        "@toolchain//:gtest_main",
    ],
)
