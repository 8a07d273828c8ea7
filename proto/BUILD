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
    "tenon/v1/loop.proto",
    "tenon/v1/module.proto",
]

JOB_PROTOS = ["tenon/v1/job.proto"]

SESSION_PROTOS = ["tenon/v1/session_service.proto"]

# Each service, and the library of the messages that it builds on.
SERVICES = {
    "blob_service": ":artifact",
    "job_service": ":job",
    "runner_service": ":session_service",
    "session_service": ":job",
}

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

cc_protos(
    name = "job",
    srcs = JOB_PROTOS,
    imports = ARTIFACT_PROTOS + COMPILE_PROTOS,
    deps = [":compile"],
)

cc_protos(
    name = "gpu",
    srcs = ["tenon/v1/gpu.proto"],
)

# For each service: NAME holds its messages, and NAME_grpc its stubs.
[
    cc_protos(
        name = service + suffix,
        srcs = ["tenon/v1/{}.proto".format(service)],
        grpc = bool(suffix),
        imports = ARTIFACT_PROTOS + COMPILE_PROTOS + JOB_PROTOS +
                  (SESSION_PROTOS if service == "runner_service" else []),
        deps = [":" + service if suffix else messages],
    )
    for service, messages in SERVICES.items()
    for suffix in ("", "_grpc")
]

filegroup(
    name = "sources",
    srcs = glob(["tenon/v1/*.proto"]),
)
