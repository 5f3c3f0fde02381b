# The parts that start no process.
cc_library(
    name = "findings",
    srcs = [
        "finding.cc",
        "hardware.cc",
        "kernel_findings.cc",
        "network_findings.cc",
        "storage.cc",
    ],
    hdrs = [
        "finding.h",
        "hardware.h",
        "kernel_findings.h",
        "network_findings.h",
        "storage.h",
    ],
    deps = [
        "//base:file_system",
        "//base:status_macros",
        "//base:text",
        "//cli:reports",
        "//preflight:shared_memory",
        "//proto:doctor",
        "//spec:names",
        "//worker/agent:devices",
    ],
)

cc_library(
    name = "doctor",
    srcs = [
        "arguments.cc",
        "cluster_checks.cc",
        "cluster_checks.h",
        "command.cc",
        "engine_checks.cc",
        "engine_checks.h",
        "examination.cc",
        "examination.h",
    ],
    hdrs = ["command.h"],
    visibility = ["//cli:__pkg__"],
    deps = [
        ":findings",
        "//base:machine",
        "//base:status_macros",
        "//base:text",
        "//base:version",
        "//cli:checked_job",
        "//cli:client",
        "//cli:command_table",
        "//cli:daemon_arguments",
        "//cli:local_machine",
        "//cli:reports",
        "//parameters",
        "//proto:doctor",
        "//spec:gpu_options",
        "//spec:job_file",
        "//spec:resolve",
        "//worker/agent:credentials",
        "//worker/agent:devices",
        "//worker/agent:doctor_process",
        "@libs//:cli11",
    ],
)

cc_test(
    name = "findings_test",
    size = "small",
    srcs = ["findings_test.cc"],
    deps = [
        ":findings",
        "//base:file_faults",
        "//base:testing",
    ],
)
