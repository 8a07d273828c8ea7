package(default_visibility = ["//runner:__subpackages__"])

cc_library(
    name = "daemon",
    srcs = [
        "daemon.cc",
        "executor_process.cc",
        "session.cc",
        "task_runner.cc",
    ],
    hdrs = [
        "daemon.h",
        "executor_process.h",
        "session.h",
        "task_runner.h",
    ],
    deps = [
        "//base/blobs:maintenance",
        "//base/confinement",
        "//base/devices:kinds",
        "//base/formats:manifest",
        "//base/formats:tensor_proto",
        "//base/home:data_folder",
        "//base/process",
        "//base/process:device_lock",
        "//base/process:host_survey",
        "//base/process:socket_owner",
        "//base/rpc:address",
        "//base/rpc:blob_client",
        "//base/rpc:channel",
        "//base/rpc:error_proto",
        "//base/system:pause",
        "//proto:runner_service_grpc",
        "//runner/devices:discovery",
        "//runner/devices/cpu",
        "//runner/isolation",
    ],
)
