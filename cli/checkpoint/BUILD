# The checkpoints that a path and a step name.
cc_library(
    name = "selection",
    srcs = ["selection.cc"],
    hdrs = ["selection.h"],
    visibility = ["//cli:__subpackages__"],
    deps = [
        "//base:file_system",
        "//base:status_macros",
        "//checkpoint:directory",
        "//checkpoint:manifest",
        "//spec:job_file",
    ],
)

# The `baton checkpoint` commands that work on files, without a cluster.
cc_library(
    name = "checkpoint",
    srcs = [
        "arguments.cc",
        "commands.cc",
        "commands.h",
        "inspection.cc",
        "inspection.h",
        "report.cc",
        "report.h",
    ],
    hdrs = ["arguments.h"],
    visibility = ["//cli:__pkg__"],
    deps = [
        ":selection",
        "//base:file_system",
        "//base:status_macros",
        "//base:text",
        "//checkpoint:directory",
        "//checkpoint:pin",
        "//checkpoint:reader",
        "//cli:command_table",
        "//cli:reports",
        "@libs//:cli11",
    ],
)
