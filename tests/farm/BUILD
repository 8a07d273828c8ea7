cc_test(
    name = "farm_test",
    size = "medium",
    srcs = ["farm_test.cc"],
    data = [
        "//runner:tenon-runner",
        "//server:tenon-server",
    ],
    deps = [
        "//base/blobs:folder",
        "//base/process",
        "//base/rpc:tsan_ordering",
        "//base/testing",
        "//proto:blob_service_grpc",
        "//proto:job_service_grpc",
        "//proto:runner_service_grpc",
        "@toolchain//:gtest_main",
    ],
)
