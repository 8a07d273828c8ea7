cc_binary(
    name = "row_sums",
    srcs = ["row_sums.cc"],
    deps = [
        "//client",
        "//compiler/user_kernel:module",
    ],
)

cc_binary(
    name = "running_sum",
    srcs = ["running_sum.cc"],
    deps = ["//client"],
)
