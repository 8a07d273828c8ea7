workspace(name = "tenon")

# Nothing is downloaded by Bazel: ./dev installs one environment that holds the compiler and every
# library, and @toolchain exposes it.
local_repository(
    name = "rules_cc",
    path = "third_party/stubs/rules_cc",
)

load("//third_party/toolchain:repository.bzl", "toolchain_repository")

toolchain_repository(name = "toolchain")

register_toolchains("@toolchain//:clang")
