package(default_visibility = ["//visibility:public"])

cc_library(
    name = "onnx",
    srcs = ["onnx_tensor.cc"],
    hdrs = ["onnx_tensor.h"],
    deps = [
        "//base:tensor",
        "//third_party/onnx",
    ],
)

cc_library(
    name = "manifest",
    srcs = ["manifest.cc"],
    hdrs = ["manifest.h"],
    deps = ["//base:tensor_proto"],
)
