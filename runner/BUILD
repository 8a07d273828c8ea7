# Who may use the virtual machine and the devices. The compiler's tests execute through them.
package_group(
    name = "runtime_users",
    packages = [
        "//bench/...",
        "//compiler/...",
        "//runner/...",
        "//tests/...",
    ],
)
