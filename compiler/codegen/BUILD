package(default_visibility = ["//compiler:__subpackages__"])

cc_library(
    name = "codegen",
    srcs = [
        "cpu_backend.cc",
        "cpu_kernel.cc",
        "cpu_kernel.h",
        "link.cc",
        "llvm_arithmetic.cc",
        "llvm_arithmetic.h",
        "llvm_emitter.cc",
        "llvm_emitter.h",
        "llvm_passes.cc",
        "llvm_passes.h",
    ],
    hdrs = [
        "cpu_backend.h",
        "link.h",
    ],
    deps = [
        "//base:file",
        "//base:kernel_abi",
        "//compiler/loop",
        "//compiler/target",
        "@toolchain//:llvm",
    ],
)
