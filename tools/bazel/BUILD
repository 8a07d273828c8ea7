# The precompiled headers that targets share. Each target gets the last that its deps allow.

load(":precompiled.bzl", "precompiled_layer")

package(default_visibility = ["//visibility:public"])

precompiled_layer(
    name = "artifact",
    includes = ["tenon/v1/artifact.pb.h"],
    deps = ["//proto:artifact"],
)

precompiled_layer(
    name = "compile",
    base = ":artifact",
    includes = ["tenon/v1/compile.pb.h"],
    deps = ["//proto:compile"],
)

precompiled_layer(
    name = "job",
    base = ":compile",
    includes = ["tenon/v1/job.pb.h"],
    deps = ["//proto:job"],
)

precompiled_layer(
    name = "grpc",
    base = ":job",
    includes = ["tenon/v1/blob_service.grpc.pb.h"],
    deps = ["//proto:blob_service_grpc"],
)

[
    precompiled_layer(
        name = base + "_gtest" if base else "gtest",
        base = base,
        includes = ["gmock/gmock.h"],
    )
    for base in (None, "artifact", "compile", "job", "grpc")
]
