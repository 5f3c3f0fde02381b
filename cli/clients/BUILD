package(default_visibility = ["//cli:__pkg__"])

cc_library(
    name = "job_changes",
    srcs = ["job_changes.cc"],
    hdrs = ["job_changes.h"],
    deps = [
        "//base:status_macros",
        "//cli:reports",
        "//proto:job",
        "//spec:fields",
        "//spec:job_file",
        "//spec:names",
        "//spec:resolve",
    ],
)

cc_test(
    name = "job_changes_test",
    size = "small",
    srcs = ["job_changes_test.cc"],
    deps = [
        ":job_changes",
        "//base:status_macros",
        "//base:testing",
        "//spec:resolve",
    ],
)

# The commands that talk to a controller.
cc_library(
    name = "clients",
    srcs = [
        "arguments.cc",
        "commands.h",
        "history.cc",
        "profile.cc",
        "queue.cc",
        "session.cc",
        "session.h",
        "steering.cc",
        "worker_report.cc",
        "worker_report.h",
        "workers.cc",
    ],
    hdrs = ["arguments.h"],
    deps = [
        ":job_changes",
        "//base:file_system",
        "//base:status_macros",
        "//base:terminal_text",
        "//base:timestamps",
        "//cli:checked_job",
        "//cli:client",
        "//cli:command_table",
        "//cli:daemon_arguments",
        "//cli:reports",
        "//cli/top",
        "//metrics:evaluation",
        "//metrics:step_json",
        "//metrics:tensorboard",
        "//spec:job_file",
        "//spec:names",
        "@libs//:cli11",
    ],
)
