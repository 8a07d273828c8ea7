package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "scheduler",
    srcs = [
        "admission.cc",
        "children.cc",
        "compiling.cc",
        "fleet.cc",
        "running.cc",
        "scheduler.cc",
        "sessions.cc",
        "waiting_room.cc",
    ],
    hdrs = [
        "admission.h",
        "fleet.h",
        "live_job.h",
        "scheduler.h",
        "waiting_room.h",
    ],
    deps = [
        "//base/blobs:fingerprint",
        "//base/devices:gpu_features",
        "//base/devices:kinds",
        "//base/rpc:error_proto",
        "//base/rpc:protocol",
        "//base/system:rounding",
        "//compiler/target",
        "//proto:runner_service",
        "//server:held_blobs",
        "//server/blobs",
        "//server/compile:artifact_cache",
        "//server/compile:compile_queue",
        "//server/store",
        "//server/workflows",
    ],
)

cc_test(
    name = "scheduler_test",
    size = "small",
    srcs = ["scheduler_test.cc"],
    deps = [
        ":scheduler",
        "//base/testing",
        "//server/compile:shared_compiles",
        "//server/store:sqlite",
        "@toolchain//:gtest_main",
    ],
)
