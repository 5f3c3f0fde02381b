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
    name = "message_limits",
    hdrs = ["message_limits.h"],
    visibility = ["//controller:__pkg__"],
)

cc_library(
    name = "rank_key",
    hdrs = ["rank_key.h"],
    visibility = [
        "//benchmarks/scale:__pkg__",
        "//controller:__pkg__",
    ],
    deps = ["//proto:worker"],
)

cc_library(
    name = "child_process",
    srcs = ["child_process.cc"],
    hdrs = ["child_process.h"],
    visibility = ["//benchmarks/scale:__pkg__"],
    deps = [
        ":credentials",
        "//base:status_macros",
    ],
)

cc_library(
    name = "doctor_process",
    srcs = ["doctor_process.cc"],
    hdrs = ["doctor_process.h"],
    visibility = ["//cli/doctor:__pkg__"],
    deps = [
        ":child_process",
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
        "devices.cc",
        "engine_file.cc",
        "machine.cc",
        "outbox.cc",
        "output_log.cc",
        "rank_process.cc",
        "ranks.cc",
        "vital_signs.cc",
    ],
    hdrs = [
        "awake_clock.h",
        "backlog.h",
        "devices.h",
        "engine_file.h",
        "machine.h",
        "outbox.h",
        "output_log.h",
        "rank_process.h",
        "ranks.h",
        "vital_signs.h",
    ],
    visibility = ["//cli/data:__pkg__"],
    deps = [
        ":child_process",
        ":message_limits",
        ":rank_key",
        "//base:message_channel",
        "//base:status_macros",
        "//base:terminal_text",
        "//base:version",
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
        ":dial",
        ":doctor_process",
        ":message_limits",
        ":ranks",
        "//base:address",
        "//base:status_macros",
        "//base:terminal_text",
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
        ":message_limits",
        ":ranks",
        "//base:testing",
    ],
)

cc_test(
    name = "agent_test",
    size = "small",
    srcs = ["agent_test.cc"],
    data = [":fake_engine"],
    deps = [
        ":agent",
        ":ranks",
        "//controller:server",
        "//controller:testing",
        "//proto:client_grpc",
    ],
)
