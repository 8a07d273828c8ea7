# Who may use the virtual machine and the devices. The compiler's tests execute through them.
package_group(
    name = "runtime_users",
    packages = [
        "//bench/...",
        "//compiler/...",
        "//runner/...",
        "//tests/...",
    ],
)

# The same, without the devices' own folders, so that no device can depend on another.
package_group(
    name = "outside_devices",
    packages = [
        "-//runner/devices/...",
        "//bench/...",
        "//compiler/...",
        "//runner/...",
        "//tests/...",
    ],
)

cc_binary(
    name = "tenon-runner",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        "//base/devices:kinds",
        "//base/flags:daemon_flags",
        "//base/home",
        "//base/process",
        "//base/text",
        "//runner/daemon",
        "//runner/executor",
        "//runner/isolation",
        "@toolchain//:cli11",
    ],
)

cc_test(
    name = "runner_test",
    size = "small",
    srcs = ["runner_test.cc"],
    data = [":tenon-runner"],
    deps = [
        "//base/home:data_folder",
        "//base/process",
        "//base/process:device_lock",
        "//base/rpc:error_proto",
        "//base/rpc:tsan_ordering",
        "//base/testing",
        "//proto:blob_service_grpc",
        "//proto:runner_service_grpc",
        "//runner/daemon",
        "//runner/testing:artifacts",
        "@toolchain//:gtest_main",
    ],
)
