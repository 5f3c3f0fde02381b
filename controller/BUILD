cc_library(
    name = "job_store",
    srcs = [
        "database.cc",
        "job_store.cc",
    ],
    hdrs = [
        "database.h",
        "job_store.h",
    ],
    deps = [
        "//base:file_system",
        "//base:status_macros",
        "//proto:store",
        "@libs//:sqlite",
    ],
)

cc_library(
    name = "placement",
    srcs = ["placement.cc"],
    hdrs = ["placement.h"],
    deps = [
        "//planner:automatic",
        "//proto:job",
        "//schedules:mesh",
        "//spec:names",
    ],
)

# Everything that decides, and nothing that knows gRPC.
cc_library(
    name = "supervisor",
    srcs = [
        "admission.cc",
        "job_table.cc",
        "launch.cc",
        "layout_cache.cc",
        "live_job.cc",
        "supervisor.cc",
        "worker_pool.cc",
    ],
    hdrs = [
        "admission.h",
        "job_table.h",
        "launch.h",
        "layout_cache.h",
        "live_job.h",
        "supervisor.h",
        "worker_pool.h",
    ],
    deps = [
        ":job_store",
        ":placement",
        "//base:status_macros",
        "//metrics:snapshot",
        "//planner:automatic",
        "//planner:search",
        "//proto:worker",
        "//schedules:compile",
        "//schedules:mesh",
        "//spec:names",
        "//spec:resolve",
        "//worker/agent:rank_key",
    ],
)

cc_library(
    name = "access",
    srcs = [
        "access.cc",
        "access_paths.cc",
    ],
    hdrs = [
        "access.h",
        "access_options.h",
        "access_paths.h",
    ],
    deps = [
        "//base:address",
        "//base:status_macros",
        "//base:terminal_text",
        "//base:token",
        "//data:source_files",
        "//proto:job",
        "@libs//:grpc",
    ],
)

cc_test(
    name = "access_test",
    size = "small",
    srcs = ["access_test.cc"],
    deps = [
        ":access",
        "//base:testing",
        "//base:token",
    ],
)

genrule(
    name = "health_sources",
    srcs = ["health.proto"],
    outs = [
        "health.pb.cc",
        "health.pb.h",
    ],
    cmd = "$(location @libs//:bin/protoc) --cpp_out=$(BINDIR) $<",
    tools = ["@libs//:bin/protoc"],
)

# Nothing calls it: linking it puts the description where reflection looks.
cc_library(
    name = "health_description",
    srcs = [":health_sources"],
    copts = ["-w"],
    tags = ["generated"],
    deps = ["@libs//:protobuf"],
    alwayslink = True,
)

cc_library(
    name = "server",
    srcs = [
        "event_loop.cc",
        "event_loop.h",
        "job_service.cc",
        "job_service.h",
        "rpc_status.h",
        "server.cc",
        "watchers.h",
        "worker_service.cc",
        "worker_service.h",
    ],
    hdrs = ["server.h"],
    visibility = [
        "//cli:__subpackages__",
        "//worker/agent:__pkg__",
    ],
    deps = [
        ":access",
        ":health_description",
        ":supervisor",
        "//base:address",
        "//base:status_macros",
        "//base:terminal_text",
        "//metrics:exporter",
        "//proto:client_grpc",
        "//proto:worker_grpc",
        "//worker/agent:message_limits",
        "@libs//:grpc_reflection",
    ],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    visibility = ["//worker/agent:__pkg__"],
    deps = [
        "//base:testing",
        "//proto:job",
    ],
)

cc_test(
    name = "controller_test",
    size = "small",
    srcs = glob(
        ["*_test.cc"],
        exclude = ["access_test.cc"],
    ) + ["supervisor_fixture.h"],
    deps = [
        ":supervisor",
        ":testing",
    ],
)
