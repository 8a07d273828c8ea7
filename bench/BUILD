cc_binary(
    name = "beside_fma_peak",
    srcs = ["beside_fma_peak.cc"],
    deps = [
        "//base/formats:artifact_file",
        "//base/formats:manifest",
        "//proto:artifact",
        "//runner/devices/cpu",
        "//runner/vm",
    ],
)

cc_binary(
    name = "farm_load",
    srcs = ["farm_load.cc"],
    deps = [
        "//client",
        "//proto:runner_service_grpc",
    ],
)

cc_binary(
    name = "many_cores",
    srcs = ["many_cores.cc"],
    deps = [
        "//base/devices:kernel_abi",
        "//base/formats:artifact_file",
        "//base/formats:manifest",
        "//proto:artifact",
        "//runner/devices/cpu",
        "//runner/vm",
    ],
)
