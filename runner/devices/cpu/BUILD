package(default_visibility = [
    "//runner:outside_devices",
    "//runner/devices:__pkg__",
])

cc_library(
    name = "cpu",
    srcs = [
        "cpu_description.cc",
        "cpu_device.cc",
        "fma_chains.cc",
        "host_memory.cc",
        "shared_object.cc",
        "thread_pool.cc",
    ],
    hdrs = [
        "cpu_description.h",
        "cpu_device.h",
        "fma_chains.h",
        "host_memory.h",
        "shared_object.h",
        "thread_pool.h",
    ],
    deps = [
        "//base:status",
        "//base/devices:kernel_abi",
        "//base/system:cores",
        "//base/system:rounding",
        "//proto:artifact",
        "//runner/devices:device",
    ],
)

cc_test(
    name = "cpu_test",
    size = "small",
    srcs = ["cpu_test.cc"],
    deps = [
        ":cpu",
        "@toolchain//:gtest_main",
    ],
)
