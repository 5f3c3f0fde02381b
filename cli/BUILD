package(default_visibility = ["//cli:__subpackages__"])

# What the CLI prints.
cc_library(
    name = "reports",
    srcs = [
        "job_report.cc",
        "json.cc",
        "output.cc",
        "progress.cc",
    ],
    hdrs = [
        "job_report.h",
        "json.h",
        "output.h",
        "progress.h",
    ],
    deps = [
        "//metrics:step_json",
        "//proto:client",
        "//spec:fields",
        "//spec:names",
    ],
)

cc_library(
    name = "checked_job",
    srcs = ["checked_job.cc"],
    hdrs = ["checked_job.h"],
    deps = [
        ":reports",
        "//preflight:files",
        "//schedules:mesh",
        "//spec:job_file",
        "//spec:parameters",
        "//spec:problems",
        "//spec:resolve",
    ],
)

cc_library(
    name = "local_machine",
    srcs = ["local_machine.cc"],
    hdrs = ["local_machine.h"],
    deps = [
        ":reports",
        "//proto:engine",
        "//schedules:mesh",
        "//spec:parameters",
    ],
)

cc_library(
    name = "client",
    srcs = ["client.cc"],
    hdrs = ["client.h"],
    deps = [
        ":reports",
        "//base:address",
        "//base:status_macros",
        "//proto:client_grpc",
        "//worker/agent:dial",
    ],
)

cc_binary(
    name = "baton",
    srcs = [
        "client_commands.cc",
        "commands.h",
        "daemons.cc",
        "main.cc",
        "metrics_file.cc",
        "metrics_file.h",
        "run.cc",
        "signals.cc",
        "signals.h",
        "validate.cc",
    ],
    visibility = ["//:__pkg__"],
    deps = [
        ":checked_job",
        ":client",
        ":local_machine",
        ":reports",
        "//base:status_macros",
        "//cli/schedule",
        "//controller:server",
        "//data:source_files",
        "//metrics:step_json",
        "//preflight:files",
        "//schedules:mesh",
        "//spec:job_file",
        "//spec:names",
        "//spec:parameters",
        "//spec:problems",
        "//spec:resolve",
        "//worker/agent",
        "@libs//:cli11",
    ],
)

cc_test(
    name = "cli_test",
    srcs = ["cli_test.cc"],
    deps = [
        ":local_machine",
        ":reports",
        "//base:testing",
    ],
)
