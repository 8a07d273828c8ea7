"""Generates C++ from .proto files with the toolchain's protoc."""

def cc_protos(name, srcs, imports = [], deps = [], grpc = False, **kwargs):
    """A C++ library of messages or, with `grpc`, of service stubs alone.

    Args:
      name: The library's name.
      srcs: The .proto files. Import paths start at this package.
      imports: The other .proto files that they import, directly or not.
      deps: The libraries of the messages that they use.
      grpc: Whether to generate the service stubs instead of the messages.
      **kwargs: Passed to the cc_library.
    """
    suffix = ".grpc.pb" if grpc else ".pb"
    headers = [src.removesuffix(".proto") + suffix + ".h" for src in srcs]
    sources = [src.removesuffix(".proto") + suffix + ".cc" for src in srcs]
    output = "--grpc_out" if grpc else "--cpp_out"
    native.genrule(
        name = name + "_sources",
        srcs = srcs + imports,
        outs = headers + sources,
        cmd = " ".join([
            "$(location @toolchain//:protoc)",
            "--plugin=protoc-gen-grpc=$(location @toolchain//:grpc_cpp_plugin)",
            "-I{0} -I$(GENDIR)/{0}".format(native.package_name()),
            "{}=$(GENDIR)/{}".format(output, native.package_name()),
        ] + ["$(location {})".format(src) for src in srcs]),
        tools = ["@toolchain//:grpc_cpp_plugin", "@toolchain//:protoc"],
    )
    native.cc_library(
        name = name,
        srcs = sources,
        hdrs = headers,
        copts = ["-w"],
        includes = ["."],
        deps = deps + ["@toolchain//:grpc" if grpc else "@toolchain//:protobuf"],
        **kwargs
    )
