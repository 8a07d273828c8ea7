package(default_visibility = ["//visibility:public"])

cc_library(
    name = "model",
    srcs = [
        "meta_table.cc",
        "model.cc",
        "module_file.cc",
        "module_file.h",
        "onnx_model.cc",
        "onnx_model.h",
        "port_forms.cc",
    ],
    hdrs = [
        "local_blob.h",
        "meta_table.h",
        "model.h",
        "port_forms.h",
    ],
    deps = [
        "//base/blobs:fingerprint",
        "//base/formats:artifact_file",
        "//base/formats:onnx",
        "//base/formats:tensor_file",
        "//base/formats:tensor_proto",
        "//proto:compile",
        "@toolchain//:json",
    ],
)

cc_library(
    name = "job_request",
    srcs = ["job_request.cc"],
    hdrs = ["job_request.h"],
    deps = [
        ":model",
        "//proto:job",
    ],
)

cc_library(
    name = "client",
    srcs = [
        "client.cc",
        "private_farm.cc",
        "session.cc",
    ],
    hdrs = [
        "client.h",
        "private_farm.h",
        "session.h",
    ],
    deps = [
        ":job_request",
        "//base/home",
        "//base/process",
        "//base/rpc:blob_client",
        "//base/rpc:credentials",
        "//base/rpc:error_proto",
        "//proto:job_service_grpc",
        "//proto:session_service_grpc",
    ],
)

cc_test(
    name = "client_test",
    size = "small",
    srcs = ["client_test.cc"],
    deps = [
        ":client",
        "//base/testing",
        "@toolchain//:gtest_main",
    ],
)
