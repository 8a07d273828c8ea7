cc_library(
    name = "library",
    srcs = [
        "dlpack_tensor.cc",
        "dlpack_tensor.h",
        "loaded_model.cc",
        "loaded_model.h",
        "tenon_runtime.cc",
    ],
    hdrs = ["tenon_runtime.h"],
    deps = [
        "//base:version",
        "//base/devices:kinds",
        "//base/formats:artifact_file",
        "//runner/devices:discovery",
        "//runner/vm",
        "@toolchain//:dlpack",
    ],
    alwayslink = True,
)

cc_binary(
    name = "libtenon_runtime.so",
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-soname,libtenon_runtime.so",
        "-Wl,-z,nodelete",
    ],
    linkshared = True,
    deps = [":library"],
)
