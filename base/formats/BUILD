package(default_visibility = ["//visibility:public"])

cc_library(
    name = "onnx",
    srcs = [
        "onnx_file.cc",
        "onnx_tensor.cc",
    ],
    hdrs = [
        "onnx_file.h",
        "onnx_tensor.h",
        "sequence_ports.h",
    ],
    deps = [
        "//base:tensor",
        "@toolchain//:onnx",
    ],
)

cc_library(
    name = "probe_ports",
    hdrs = ["probe_ports.h"],
    deps = ["//base:status"],
)

cc_library(
    name = "manifest",
    srcs = ["manifest.cc"],
    hdrs = ["manifest.h"],
    deps = ["//base/formats:tensor_proto"],
)

cc_library(
    name = "gpu_library",
    srcs = ["gpu_library.cc"],
    hdrs = ["gpu_library.h"],
    deps = [
        "//base:status",
        "//proto:gpu",
    ],
)

cc_library(
    name = "user_file",
    srcs = ["user_file.cc"],
    hdrs = ["user_file.h"],
    deps = ["//base/system:file"],
)

cc_library(
    name = "zip_archive",
    srcs = ["zip_archive.cc"],
    hdrs = ["zip_archive.h"],
    deps = [
        "//base:status",
        "//base/system:file",
        "@toolchain//:zip",
    ],
)

cc_library(
    name = "tensor_file",
    srcs = [
        "npy.cc",
        "safetensors.cc",
        "tensor_file.cc",
    ],
    hdrs = [
        "npy.h",
        "safetensors.h",
        "tensor_file.h",
    ],
    deps = [
        ":onnx",
        ":user_file",
        ":zip_archive",
        "@toolchain//:json",
    ],
)

cc_library(
    name = "artifact_file",
    srcs = ["artifact_file.cc"],
    hdrs = ["artifact_file.h"],
    deps = [
        ":manifest",
        ":user_file",
        ":zip_archive",
    ],
)

cc_test(
    name = "formats_test",
    size = "small",
    srcs = ["formats_test.cc"],
    data = glob(["testdata/*.np*"]),
    deps = [
        ":artifact_file",
        ":onnx",
        ":tensor_file",
        "//base/testing",
        "@toolchain//:gtest_main",
    ],
)

cc_library(
    name = "tensor_proto",
    srcs = ["tensor_proto.cc"],
    hdrs = ["tensor_proto.h"],
    deps = [
        "//base:tensor",
        "//base/blobs:folder",
        "//proto:artifact",
    ],
)
