# The runner and the client are absent on purpose: neither may link the compiler, or LLVM with it.
package_group(
    name = "users",
    packages = [
        "//compiler/...",
        "//server/...",
        "//tests/...",
    ],
)
