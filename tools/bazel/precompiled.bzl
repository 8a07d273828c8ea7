"""Precompiled headers. Without them, most of a build goes into parsing the same headers again.

Each one continues the one before it, and a source file starts with the last:

1. The toolchain's, of third_party/toolchain/libraries.h.
2. Layers, which targets share: generated messages, gRPC and GoogleTest. See the BUILD file here.
3. A target's own, of the headers that several of its sources include.

They only save time, so a source must still include what it uses.
"""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

_LayerInfo = provider(
    "A precompiled header that targets share.",
    fields = {
        "compiled": "The precompiled header.",
        "context": "The compilation context of all that it holds.",
        "files": "The depset that the compiler needs to read it, besides the context's headers.",
    },
)

# With fewer sources, writing a target's own precompiled header costs more than it saves.
_MIN_SOURCES = 3

# Those in quotes and LLVM's. The C library's would give their macros to sources that do without.
_REPEATED_INCLUDES = r"""
output=$1; shift
grep -ohE '^#include ("[^"]+\.h(pp)?"|<llvm/[^>]+>)' "$@" | LC_ALL=C sort | uniq -d >"$output"
"""

def _precompile(ctx, header, context, base):
    """Returns a layer of `header`, which continues `base`, or else the toolchain's."""
    compiled = ctx.actions.declare_file(ctx.label.name + ".pch")
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    flags = cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = "c++-compile",
        variables = cc_common.create_compile_variables(
            feature_configuration = features,
            cc_toolchain = toolchain,
            user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts,
            include_directories = context.includes,
            quote_include_directories = depset(["."], transitive = [context.quote_includes]),
            system_include_directories = context.system_includes,
            preprocessor_defines = context.defines,
            use_pic = True,
        ),
    )
    earlier = [base.files] if base else []
    ctx.actions.run(
        executable = toolchain.compiler_executable,
        arguments = flags + (["-include-pch", base.compiled.path] if base else []) + [
            "-fpch-instantiate-templates",
            "-Xclang=-fno-pch-timestamp",
            "-xc++-header",
            "-c",
            header.path,
            "-o",
            compiled.path,
        ],
        inputs = depset([header], transitive = earlier + [context.headers, toolchain.all_files]),
        outputs = [compiled],
        # Clang records absolute paths. These hold in every sandbox and in every checkout.
        env = {"PWD": "/proc/self/cwd"},
        mnemonic = "CppPrecompile",
        progress_message = "Precompiling headers for %{label}",
    )
    files = depset([header, compiled], transitive = earlier)
    return _LayerInfo(compiled = compiled, context = context, files = files)

def _merge(contexts):
    return cc_common.merge_compilation_contexts(compilation_contexts = contexts)

def _layer(ctx):
    base = ctx.attr.base[_LayerInfo] if ctx.attr.base else None
    header = ctx.actions.declare_file(ctx.label.name + ".pch.h")
    ctx.actions.write(header, "".join(['#include "%s"\n' % name for name in ctx.attr.includes]))
    contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps]
    return _precompile(ctx, header, _merge(contexts + ([base.context] if base else [])), base)

precompiled_layer = rule(
    doc = "A precompiled header for every target that depends on all of its `deps` and its base's.",
    implementation = _layer,
    attrs = {
        "base": attr.label(providers = [_LayerInfo], doc = "The layer that it continues."),
        "deps": attr.label_list(providers = [CcInfo], doc = "Where its headers come from."),
        "includes": attr.string_list(doc = "The headers, as a source would include them."),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)

def _last_that_fits(layers, context):
    available = {header: True for header in context.headers.to_list()}
    for layer in reversed(layers):
        if all([header in available for header in layer[_LayerInfo].context.headers.to_list()]):
            return layer[_LayerInfo]
    return None

def _precompiled_headers(ctx):
    own = cc_common.create_compilation_context(headers = depset(ctx.files.headers))
    context = _merge([own] + [dep[CcInfo].compilation_context for dep in ctx.attr.deps])
    layer = _last_that_fits(ctx.attr._test_layers if ctx.attr.is_test else ctx.attr._layers, context)
    if len(ctx.files.srcs) >= _MIN_SOURCES:
        header = ctx.actions.declare_file(ctx.label.name + ".pch.h")
        ctx.actions.run_shell(
            command = _REPEATED_INCLUDES,
            arguments = [file.path for file in [header] + ctx.files.srcs],
            inputs = ctx.files.srcs,
            outputs = [header],
            mnemonic = "ListIncludes",
            use_default_shell_env = True,
        )
        layer = _precompile(ctx, header, context, layer)
    flags = ctx.actions.declare_file(ctx.label.name + ".flags")
    ctx.actions.write(flags, "-include-pch " + layer.compiled.path if layer else "")
    files = depset([flags], transitive = [layer.files] if layer else [])
    return [DefaultInfo(files = files), OutputGroupInfo(precompiled = files)]

_LAYERS = ["//tools/bazel:" + name for name in ("artifact", "compile", "job", "grpc")]

precompiled_headers = rule(
    doc = "Gives NAME.flags, which has the compiler start with the headers, and all that it reads.",
    implementation = _precompiled_headers,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "headers": attr.label_list(allow_files = True),
        "is_test": attr.bool(),
        "srcs": attr.label_list(allow_files = True),
        "_layers": attr.label_list(default = _LAYERS),
        "_test_layers": attr.label_list(
            default = ["//tools/bazel:gtest"] + [layer + "_gtest" for layer in _LAYERS],
        ),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
