cc_library(
    name = "arguments",
    srcs = [
        "arguments.cc",
        "check/cases.cc",
        "declared_types.cc",
        "declared_types.h",
        "flag_values.cc",
        "shell_scripts.cc",
        "shell_scripts.h",
        "tensor_arguments.cc",
    ],
    hdrs = [
        "arguments.h",
        "check/cases.h",
        "flag_values.h",
        "tensor_arguments.h",
    ],
    deps = [
        ":exit_status",
        "//base:version",
        "//base/devices:kinds",
        "//base/flags:completion",
        "//base/formats:onnx",
        "//base/formats:tensor_file",
        "//base/formats:tensor_proto",
        "//base/text",
        "//client:job_request",
        "@toolchain//:cli11",
    ],
)

cc_library(
    name = "exit_status",
    hdrs = ["exit_status.h"],
    deps = ["//base:status"],
)

cc_library(
    name = "reports",
    srcs = [
        "admin/findings.cc",
        "admin/report.cc",
        "bench/report.cc",
        "check/junit.cc",
        "check/report.cc",
        "check/result.cc",
        "module_forms.cc",
        "progress_display.cc",
        "reports.cc",
        "table.cc",
        "traffic_table.cc",
        "traffic_table.h",
    ],
    hdrs = [
        "admin/findings.h",
        "admin/report.h",
        "bench/report.h",
        "check/report.h",
        "check/result.h",
        "json.h",
        "module_forms.h",
        "progress_display.h",
        "reports.h",
        "table.h",
    ],
    deps = [
        ":exit_status",
        "//base:tensor",
        "//base:version",
        "//base/devices:kinds",
        "//base/formats:manifest",
        "//base/formats:tensor_file",
        "//base/rpc:tokens",
        "//base/text:job_words",
        "//client:job_request",
        "//proto:job_service",
        "//proto:runner_service",
        "@toolchain//:json",
    ],
)

cc_library(
    name = "search",
    srcs = ["bench/search.cc"],
    hdrs = ["bench/search.h"],
    deps = [
        "//base:status",
        "//proto:compile",
    ],
)

cc_binary(
    name = "tenon",
    srcs = [
        "admin/commands.cc",
        "admin/commands.h",
        "admin/doctor.cc",
        "admin/doctor.h",
        "bench/tune.cc",
        "bench/tune.h",
        "check/command.cc",
        "check/command.h",
        "check/divergence.cc",
        "check/divergence.h",
        "check/settings.cc",
        "check/settings.h",
        "commands.cc",
        "commands.h",
        "farm.cc",
        "farm.h",
        "graph_commands.cc",
        "graph_commands.h",
        "main.cc",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":arguments",
        ":reports",
        ":search",
        "//base/devices:kinds",
        "//base/formats:gpu_library",
        "//base/process",
        "//base/process:host_survey",
        "//client",
    ],
)

cc_test(
    name = "cli_test",
    size = "small",
    srcs = [
        "bench/search_test.cc",
        "cli_test.cc",
    ],
    deps = [
        ":arguments",
        ":reports",
        ":search",
        "//base/testing",
        "@toolchain//:gtest_main",
    ],
)
