package(default_visibility = ["//cli:__subpackages__"])

# What the CLI prints.
cc_library(
    name = "reports",
    srcs = [
        "job_json.cc",
        "job_report.cc",
        "json.cc",
        "output.cc",
        "precision_report.cc",
        "progress.cc",
        "terminal.cc",
    ],
    hdrs = [
        "job_json.h",
        "job_report.h",
        "json.h",
        "output.h",
        "precision_report.h",
        "progress.h",
        "terminal.h",
    ],
    deps = [
        "//base:terminal_text",
        "//base:text",
        "//base:timestamps",
        "//metrics:fp8_errors",
        "//metrics:kernel_fallback",
        "//metrics:step_json",
        "//metrics:totals",
        "//proto:client",
        "//schedules:mesh",
        "//spec:fields",
        "//spec:names",
    ],
)

cc_library(
    name = "data_report",
    srcs = ["data_report.cc"],
    hdrs = ["data_report.h"],
    deps = [
        ":reports",
        "//preflight:job_data",
        "//proto:job",
    ],
)

cc_library(
    name = "byte_size",
    srcs = ["byte_size.cc"],
    hdrs = ["byte_size.h"],
    deps = ["@libs//:absl"],
)

cc_library(
    name = "checked_job",
    srcs = ["checked_job.cc"],
    hdrs = ["checked_job.h"],
    deps = [
        ":data_report",
        ":reports",
        "//checkpoint:claim",
        "//parameters",
        "//preflight:files",
        "//schedules:mesh",
        "//spec:job_file",
        "//spec:problems",
        "//spec:resolve",
    ],
)

cc_library(
    name = "local_machine",
    srcs = ["local_machine.cc"],
    hdrs = ["local_machine.h"],
    deps = [
        ":checked_job",
        ":reports",
        "//base:machine",
        "//base:text",
        "//planner:automatic",
        "//planner:estimator",
        "//planner:search",
        "//preflight:shared_memory",
        "//proto:engine",
        "//schedules:mesh",
        "//spec:gpu_options",
        "//spec:resolve",
        "//worker/agent:devices",
    ],
)

# The parts of `verify` that start no process.
cc_library(
    name = "verification",
    srcs = [
        "gradient_comparison.cc",
        "verify_jobs.cc",
        "verify_report.cc",
        "verify_shrink.cc",
    ],
    hdrs = [
        "gradient_comparison.h",
        "verify_jobs.h",
        "verify_report.h",
    ],
    deps = [
        ":reports",
        "//base:arithmetic",
        "//base:status_macros",
        "//checkpoint:box",
        "//data:tokenizer_facts",
        "//parameters",
        "//proto:job",
        "//proto:metrics",
        "//schedules:mesh",
        "//spec:layers",
    ],
)

cc_library(
    name = "client",
    srcs = ["client.cc"],
    hdrs = ["client.h"],
    deps = [
        ":reports",
        "//base:status_macros",
        "//base:token",
        "//proto:client_grpc",
        "//worker/agent:credentials",
        "//worker/agent:dial",
    ],
)

cc_library(
    name = "command_table",
    srcs = ["command_table.cc"],
    hdrs = [
        "command_table.h",
        "validators.h",
    ],
    deps = [
        ":reports",
        "//base:version",
        "//spec:names",
        "@libs//:cli11",
    ],
)

cc_library(
    name = "metrics_file",
    srcs = ["metrics_file.cc"],
    hdrs = ["metrics_file.h"],
    deps = [
        "//base:owned_fd",
        "//base:status_macros",
        "//metrics:step_json",
        "//proto:metrics",
    ],
)

cc_library(
    name = "signals",
    srcs = ["signals.cc"],
    hdrs = ["signals.h"],
    deps = ["@libs//:absl"],
)

cc_library(
    name = "daemon_arguments",
    srcs = ["daemon_arguments.cc"],
    hdrs = ["daemon_arguments.h"],
    deps = [
        ":command_table",
        "//base:token",
        "//controller:server",
        "//worker/agent",
        "//worker/agent:credentials",
        "@libs//:cli11",
    ],
)

cc_binary(
    name = "baton",
    srcs = [
        "commands.h",
        "completion.cc",
        "completion.h",
        "daemons.cc",
        "health_server.cc",
        "health_server.h",
        "local_cluster.cc",
        "local_cluster.h",
        "main.cc",
        "run.cc",
        "validate.cc",
        "verify.cc",
    ],
    visibility = [
        "//:__pkg__",
        "//benchmarks/scale:__pkg__",
    ],
    deps = [
        ":checked_job",
        ":client",
        ":command_table",
        ":daemon_arguments",
        ":local_machine",
        ":metrics_file",
        ":reports",
        ":signals",
        ":verification",
        "//base:address",
        "//base:machine",
        "//base:owned_fd",
        "//base:status_macros",
        "//base:token",
        "//checkpoint:reader",
        "//cli/checkpoint",
        "//cli/clients",
        "//cli/data",
        "//cli/doctor",
        "//cli/export",
        "//cli/model",
        "//cli/plan",
        "//cli/schedule",
        "//controller:health_description",
        "//controller:server",
        "//metrics:step_json",
        "//metrics:tensorboard",
        "//planner:search",
        "//preflight:files",
        "//preflight:shared_memory",
        "//schedules:mesh",
        "//spec:job_file",
        "//spec:names",
        "//spec:one_process",
        "//spec:resolve",
        "//worker/agent",
        "@libs//:cli11",
        "@libs//:grpc_reflection",
    ],
)

cc_test(
    name = "cli_test",
    srcs = [
        "cli_test.cc",
        "metrics_file_test.cc",
        "precision_test.cc",
        "verification_test.cc",
    ],
    deps = [
        ":local_machine",
        ":metrics_file",
        ":reports",
        ":verification",
        "//base:testing",
        "//spec:one_process",
        "//spec:resolve",
    ],
)
