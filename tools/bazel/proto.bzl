"""Compiles the files of proto/baton/v1 with the environment's protoc."""

def _generate(name, source, suffix, flags, tools = []):
    outputs = [source.replace(".proto", suffix + extension) for extension in [".h", ".cc"]]
    native.genrule(
        name = name + "_sources",
        srcs = native.glob(["baton/v1/*.proto"]),
        outs = outputs,
        cmd = "$(location @libs//:bin/protoc) -Iproto %s $(location %s)" % (flags, source),
        tools = ["@libs//:bin/protoc"] + tools,
    )
    return outputs

def _library(name, outputs, **attributes):
    native.cc_library(
        name = name,
        hdrs = outputs[:1],
        srcs = outputs[1:],
        # Generated code is not on a hot path, and -O1 compiles it in half the time.
        copts = ["-O1", "-w"],
        includes = ["."],
        tags = ["generated"],
        **attributes
    )

def proto_messages(name, source, deps = []):
    """The messages of `source`, included as "baton/v1/NAME.pb.h"."""
    outputs = _generate(name, source, ".pb", "--cpp_out=$(RULEDIR)")
    _library(name, outputs, deps = deps + ["@libs//:protobuf"])

def proto_services(name, source, messages, visibility):
    """The gRPC stubs of `source`, included as "baton/v1/NAME.grpc.pb.h"."""
    plugin = "@libs//:bin/grpc_cpp_plugin"
    flags = "--plugin=protoc-gen-grpc=$(location %s) --grpc_out=$(RULEDIR)" % plugin
    outputs = _generate(name, source, ".grpc.pb", flags, [plugin])
    _library(name, outputs, deps = [messages, "@libs//:grpc"], visibility = visibility)
