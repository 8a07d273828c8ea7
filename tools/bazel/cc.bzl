"""The C++ rules of every BUILD file: Bazel's own, with precompiled headers."""

load(":precompiled.bzl", "precompiled_headers")

# Optimising a test's own code takes longer than running it. Clang would refuse headers that were
# precompiled with other optimisation flags, and Bazel already knows whether they are stale.
_TEST_FLAGS = ["-O0", "-Xclang=-fno-validate-pch"]

def _compile(name, srcs, deps, is_test = False, copts = [], **kwargs):
    headers = name + "_precompiled"
    precompiled_headers(
        name = headers,
        srcs = [src for src in srcs if src.endswith(".cc")],
        headers = [src for src in srcs if src.endswith(".h")] + kwargs.get("hdrs", []),
        deps = deps,
        is_test = is_test,
        testonly = kwargs.get("testonly"),
        visibility = ["//visibility:private"],
    )
    native.cc_library(
        name = name,
        srcs = srcs,
        deps = deps,
        additional_compiler_inputs = [headers],
        copts = ["@$(BINDIR)/{}/{}.flags".format(native.package_name(), headers)] +
                (_TEST_FLAGS if is_test else []) + copts,
        **kwargs
    )

def _is_cpp(srcs):
    """Whether there is something to compile, and all of it is C++."""
    compiled = [src for src in srcs if not src.endswith(".h")]
    return compiled and all([src.endswith(".cc") for src in compiled])

def _program(rule, name, srcs, deps, is_test, **kwargs):
    """Only a library can give the compiler more inputs, so a program's sources go into one."""
    if not _is_cpp(srcs):
        rule(name = name, srcs = srcs, deps = deps, **kwargs)
        return
    _compile(
        name + "_objects",
        srcs,
        deps,
        is_test,
        alwayslink = True,
        copts = kwargs.pop("copts", []),
        local_defines = kwargs.pop("local_defines", []),
        testonly = is_test or kwargs.get("testonly"),
        visibility = ["//visibility:private"],
    )
    rule(name = name, deps = [name + "_objects"], **kwargs)

def cc_library(name, srcs = [], deps = [], **kwargs):
    if _is_cpp(srcs):
        _compile(name, srcs, deps, **kwargs)
    else:
        native.cc_library(name = name, srcs = srcs, deps = deps, **kwargs)

def cc_binary(name, srcs = [], deps = [], **kwargs):
    _program(native.cc_binary, name, srcs, deps, is_test = False, **kwargs)

def cc_test(name, srcs = [], deps = [], **kwargs):
    _program(native.cc_test, name, srcs, deps, is_test = True, **kwargs)
