cc_library(
    name = "dial",
    srcs = ["dial.cc"],
    hdrs = ["dial.h"],
    visibility = [
        "//benchmarks:__subpackages__",
        "//cli:__subpackages__",
    ],
    deps = [
        ":credentials",
        "//base:address",
        "//base:status_macros",
        "//base:terminal_text",
        "//base:token",
        "@libs//:grpc",
    ],
)

cc_library(
    name = "credentials",
    hdrs = ["credentials.h"],
    visibility = ["//cli:__subpackages__"],
)

cc_library(
    name = "doctor_process",
    srcs = ["doctor_process.cc"],
    hdrs = ["doctor_process.h"],
    visibility = ["//cli/doctor:__pkg__"],
    deps = [
        "//base:child_process",
        "//base:message_channel",
        "//base:status_macros",
        "//proto:doctor",
    ],
)

# Running ranks, without gRPC.
cc_library(
    name = "ranks",
    srcs = [
        "awake_clock.cc",
        "backlog.cc",
        "engine_file.cc",
        "outbox.cc",
        "output_log.cc",
        "rank_process.cc",
        "ranks.cc",
        "vital_signs.cc",
    ],
    hdrs = [
        "awake_clock.h",
        "backlog.h",
        "engine_file.h",
        "outbox.h",
        "output_log.h",
        "rank_process.h",
        "ranks.h",
        "vital_signs.h",
    ],
    deps = [
        ":devices",
        "//base:child_process",
        "//base:machine",
        "//base:message_channel",
        "//base:scratch_file",
        "//base:status_macros",
        "//base:terminal_text",
        "//base:version",
        "//proto:message_limits",
        "//proto:rank_key",
    ],
)

cc_library(
    name = "agent",
    srcs = [
        "agent.cc",
        "connection.cc",
        "connection.h",
        "examinations.cc",
        "examinations.h",
    ],
    hdrs = ["agent.h"],
    visibility = ["//cli:__subpackages__"],
    deps = [
        ":credentials",
        ":devices",
        ":dial",
        ":doctor_process",
        ":ranks",
        "//base:address",
        "//base:machine",
        "//base:status_macros",
        "//base:terminal_text",
        "//proto:message_limits",
        "//proto:worker_grpc",
        "//spec:version",
    ],
)

cc_binary(
    name = "fake_engine",
    testonly = True,
    srcs = ["fake_engine.cc"],
    deps = [
        "//base:message_channel",
        "//proto:engine",
    ],
)

cc_test(
    name = "ranks_test",
    size = "small",
    srcs = [
        "outbox_test.cc",
        "parts_test.cc",
        "ranks_test.cc",
    ],
    data = [":fake_engine"],
    deps = [
        ":devices",
        ":ranks",
        "//base:child_process",
        "//base:testing",
        "//proto:message_limits",
    ],
)

cc_test(
    name = "agent_test",
    size = "small",
    srcs = ["agent_test.cc"],
    data = [":fake_engine"],
    deps = [
        ":agent",
        "//base:child_process",
        "//base:machine",
        "//controller:server",
        "//controller:testing",
        "//proto:client_grpc",
    ],
)

cc_library(
    name = "devices",
    srcs = ["devices.cc"],
    hdrs = ["devices.h"],
    visibility = ["//cli:__subpackages__"],
    deps = [
        "//base:child_process",
        "//base:machine",
        "//base:status_macros",
        "//proto:engine",
    ],
)
