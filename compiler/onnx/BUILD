package(default_visibility = [
    "//compiler:__subpackages__",
    "//tests/fuzz:__pkg__",
])

cc_library(
    name = "onnx",
    srcs = glob(
        [
            "**/*.cc",
            "**/*.h",
        ],
        exclude = [
            "**/*_test.cc",
            "import.h",
        ],
    ),
    hdrs = ["import.h"],
    deps = [
        "//base/formats:onnx",
        "//base/system:cores",
        "//base/system:parallel",
        "//compiler/ops",
    ],
)

cc_test(
    name = "onnx_test",
    size = "small",
    srcs = ["onnx_test.cc"],
    deps = [
        ":onnx",
        "//base/testing",
        "//compiler/syntax:print",
        "@toolchain//:gtest_main",
    ],
)
