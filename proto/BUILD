load("//tools/bazel:proto.bzl", "proto_messages", "proto_services")

package(default_visibility = ["//visibility:public"])

# The engine talks to its worker over a pipe, so only these packages know gRPC.
GRPC_USERS = [
    "//benchmarks/scale:__pkg__",
    "//cli:__subpackages__",
    "//controller:__subpackages__",
    "//worker/agent:__subpackages__",
]

proto_messages(
    name = "job",
    source = "baton/v1/job.proto",
)

proto_messages(
    name = "metrics",
    source = "baton/v1/metrics.proto",
)

proto_messages(
    name = "program",
    source = "baton/v1/program.proto",
)

proto_messages(
    name = "checkpoint",
    source = "baton/v1/checkpoint.proto",
    deps = [":job"],
)

proto_messages(
    name = "engine",
    source = "baton/v1/engine.proto",
    deps = [
        ":job",
        ":metrics",
        ":program",
    ],
)

proto_messages(
    name = "inference",
    source = "baton/v1/inference.proto",
    deps = [
        ":checkpoint",
        ":engine",
        ":job",
    ],
)

proto_messages(
    name = "doctor",
    source = "baton/v1/doctor.proto",
    deps = [
        ":engine",
        ":job",
    ],
)

proto_messages(
    name = "client",
    source = "baton/v1/client.proto",
    deps = [
        ":doctor",
        ":engine",
        ":job",
        ":metrics",
    ],
)

proto_services(
    name = "client_grpc",
    messages = ":client",
    source = "baton/v1/client.proto",
    visibility = GRPC_USERS,
)

proto_messages(
    name = "worker",
    source = "baton/v1/worker.proto",
    deps = [
        ":doctor",
        ":engine",
    ],
)

proto_services(
    name = "worker_grpc",
    messages = ":worker",
    source = "baton/v1/worker.proto",
    visibility = GRPC_USERS,
)

proto_messages(
    name = "store",
    source = "baton/v1/store.proto",
    deps = [
        ":client",
        ":engine",
    ],
)

cc_library(
    name = "rank_key",
    hdrs = ["rank_key.h"],
    deps = [":worker"],
)

cc_library(
    name = "message_limits",
    hdrs = ["message_limits.h"],
)
