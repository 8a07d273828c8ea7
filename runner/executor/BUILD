package(default_visibility = [
    "//compiler/user_kernel:__pkg__",  # Its test of foreign kernels' timings.
    "//runner:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "executor",
    srcs = [
        "audit.cc",
        "audit.h",
        "binding.cc",
        "compare.cc",
        "executor.cc",
        "generate.cc",
        "input_sizes.cc",
        "model_cache.cc",
        "scale.cc",
        "script.cc",
        "sessions.cc",
        "steps.cc",
        "task_tensors.cc",
        "task_tensors.h",
        "verdict.cc",
        "weights_file.cc",
    ],
    hdrs = [
        "binding.h",
        "compare.h",
        "executor.h",
        "generate.h",
        "input_sizes.h",
        "model_cache.h",
        "scale.h",
        "script.h",
        "sessions.h",
        "steps.h",
        "verdict.h",
        "weights_file.h",
    ],
    deps = [
        "//base/devices:kinds",
        "//base/formats:manifest",
        "//base/formats:tensor_proto",
        "//base/process",
        "//base/rpc:error_proto",
        "//base/text",
        "//proto:runner_service",
        "//runner/bench",
        "//runner/devices:discovery",
        "//runner/devices/cpu",
        "//runner/vm",
    ],
)

cc_test(
    name = "executor_test",
    size = "small",
    srcs = ["executor_test.cc"],
    deps = [
        ":executor",
        "//base/testing",
        "//runner/testing:artifacts",
        "@toolchain//:gtest_main",
    ],
)
