package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "services",
    srcs = [
        "blob_service.cc",
        "job_service.cc",
        "queued_stream.h",
        "runner_service.cc",
        "session_service.cc",
    ],
    hdrs = [
        "services.h",
    ],
    deps = [
        ":gate",
        "//base/rpc:channel",
        "//proto:blob_service_grpc",
        "//proto:job_service_grpc",
        "//proto:runner_service_grpc",
        "//proto:session_service_grpc",
        "//server:held_blobs",
        "//server/compile:tuned_schedules",
        "//server/scheduler",
    ],
)

cc_library(
    name = "gate",
    srcs = ["gate.cc"],
    hdrs = ["gate.h"],
    deps = [
        "//base/process:socket_owner",
        "//base/rpc:address",
        "//base/rpc:tokens",
        "@toolchain//:grpc",
    ],
)
