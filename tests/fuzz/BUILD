# libFuzzer targets. They find little unless they are built with --config=fuzz, as ./dev fuzz does.

package(default_testonly = True)

[
    cc_binary(
        name = name,
        srcs = [
            name + ".cc",
            "harness.h",
        ],
        linkopts = ["-fsanitize=fuzzer,address,undefined"],
        deps = deps + [
            "//base:status",
            "//base/blobs:folder",
        ],
    )
    for name, deps in {
        "artifacts": [
            "//base/formats:artifact_file",
            "//runner/vm",
        ],
        "modules": ["//compiler/syntax:exercise"],
        "onnx": ["//compiler/onnx"],
        "tensors": ["//base/formats:tensor_file"],
    }.items()
]
