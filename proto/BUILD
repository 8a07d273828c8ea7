load("//tools/bazel:proto.bzl", "cc_protos")

package(default_visibility = ["//visibility:public"])

ARTIFACT_PROTOS = [
    "tenon/v1/artifact.proto",
    "tenon/v1/bytecode.proto",
    "tenon/v1/target.proto",
    "tenon/v1/tensor.proto",
]

COMPILE_PROTOS = [
    "tenon/v1/compile.proto",
    "tenon/v1/module.proto",
]

cc_protos(
    name = "artifact",
    srcs = ARTIFACT_PROTOS,
)

cc_protos(
    name = "compile",
    srcs = COMPILE_PROTOS,
    imports = ARTIFACT_PROTOS,
    deps = [":artifact"],
)
