cc_library(
    name = "policy",
    hdrs = ["policy.h"],
    deps = ["@libs//:absl"],
)

cc_library(
    name = "job_store",
    srcs = [
        "database.cc",
        "history_store.cc",
        "job_store.cc",
    ],
    hdrs = [
        "database.h",
        "history_store.h",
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
    srcs = [
        "placement.cc",
        "preemption.cc",
        "seating.cc",
    ],
    hdrs = [
        "placement.h",
        "preemption.h",
        "seating.h",
    ],
    deps = [
        "//planner:automatic",
        "//proto:job",
        "//schedules:mesh",
        "//spec:names",
    ],
)

# The state machine of one job.
cc_library(
    name = "live_job",
    srcs = [
        "attempt.cc",
        "hang.cc",
        "journal.cc",
        "live_job.cc",
        "live_job_outcome.cc",
        "live_job_progress.cc",
        "restart_policy.cc",
    ],
    hdrs = [
        "attempt.h",
        "hang.h",
        "journal.h",
        "live_job.h",
        "profile_capture.h",
        "restart_policy.h",
        "tracked_record.h",
    ],
    deps = [
        ":job_store",
        ":placement",
        ":policy",
        "//base:terminal_text",
        "//base:timestamps",
        "//metrics:evaluation",
        "//metrics:fp8_errors",
        "//metrics:kernel_fallback",
        "//metrics:totals",
        "//planner:search",
        "//proto:rank_key",
        "//proto:worker",
        "//schedules:mesh",
        "//spec:names",
        "//spec:resolve",
        "//spec:version",
    ],
)

# Everything that decides, and nothing that knows gRPC.
cc_library(
    name = "supervisor",
    srcs = [
        "admission.cc",
        "cluster.cc",
        "cluster_report.cc",
        "examinations.cc",
        "job_queries.cc",
        "job_summary.cc",
        "job_table.cc",
        "launcher.cc",
        "layout_cache.cc",
        "scheduler.cc",
        "slot_health.cc",
        "spec_change.cc",
        "steering.cc",
        "strays.cc",
        "supervisor.cc",
        "watchdog.cc",
        "worker_pool.cc",
    ],
    hdrs = [
        "admission.h",
        "cluster.h",
        "cluster_report.h",
        "examinations.h",
        "job_queries.h",
        "job_summary.h",
        "job_table.h",
        "launcher.h",
        "layout_cache.h",
        "offload.h",
        "scheduler.h",
        "slot_health.h",
        "spec_change.h",
        "steering.h",
        "strays.h",
        "supervisor.h",
        "watchdog.h",
        "worker_pool.h",
    ],
    deps = [
        ":job_store",
        ":live_job",
        ":placement",
        ":policy",
        "//base:status_macros",
        "//base:terminal_text",
        "//base:timestamps",
        "//metrics:fp8_errors",
        "//metrics:snapshot",
        "//planner:automatic",
        "//preflight:resume",
        "//proto:rank_key",
        "//proto:worker",
        "//schedules:compile",
        "//schedules:mesh",
        "//spec:fields",
        "//spec:gpu_options",
        "//spec:names",
        "//spec:resolve",
        "//spec:shrink",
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
        "//data:tokenizer_facts",
        "//proto:job",
        "//spec:problems",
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
    visibility = [
        "//cli:__pkg__",
    ],
    deps = ["@libs//:protobuf"],
    alwayslink = True,
)

cc_library(
    name = "server",
    srcs = [
        "core.cc",
        "core.h",
        "event_loop.cc",
        "event_loop.h",
        "examination_stream.cc",
        "examination_stream.h",
        "job_service.cc",
        "job_service.h",
        "job_streams.cc",
        "job_streams.h",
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
        ":policy",
        ":supervisor",
        "//base:address",
        "//base:status_macros",
        "//base:terminal_text",
        "//metrics:exporter",
        "//proto:client_grpc",
        "//proto:message_limits",
        "//proto:worker_grpc",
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
        "//metrics:totals",
        "//spec:version",
    ],
)
