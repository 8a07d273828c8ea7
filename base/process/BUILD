package(default_visibility = ["//visibility:public"])

cc_library(
    name = "process",
    srcs = [
        "child_process.cc",
        "descriptor.cc",
        "message_socket.cc",
        "stop_signals.cc",
    ],
    hdrs = [
        "child_process.h",
        "descriptor.h",
        "message_socket.h",
        "stop_signals.h",
    ],
    deps = [
        "//base:status",
        "@toolchain//:protobuf",
    ],
)

cc_test(
    name = "process_test",
    size = "small",
    srcs = ["child_process_test.cc"],
    deps = [
        ":process",
        "@toolchain//:gtest_main",
    ],
)

cc_library(
    name = "device_lock",
    srcs = ["device_lock.cc"],
    hdrs = ["device_lock.h"],
    deps = [":process"],
)

cc_library(
    name = "host_survey",
    srcs = ["host_survey.cc"],
    hdrs = ["host_survey.h"],
    deps = [
        ":process",
        "//proto:runner_service",
    ],
)

cc_library(
    name = "socket_owner",
    srcs = ["socket_owner.cc"],
    hdrs = ["socket_owner.h"],
    deps = [":process"],
)
