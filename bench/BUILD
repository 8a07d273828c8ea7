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
