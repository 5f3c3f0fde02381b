cc_library(
    name = "trainer",
    srcs = [
        "interpreter.cc",
        "step_totals.cc",
        "trainer.cc",
    ],
    hdrs = [
        "interpreter.h",
        "step_totals.h",
        "trainer.h",
    ],
    deps = [
        ":device",
        "//base:status_macros",
        "//kernels",
        "//proto:job",
        "//proto:metrics",
        "//proto:program",
        "//schedules:sharding",
        "//spec:parameters",
        "//worker/comm",
        "//worker/model",
        "//worker/nn",
        "//worker/nn:parameter",
        "//worker/optimizer",
    ],
)

cc_library(
    name = "device",
    srcs = ["device.cc"],
    hdrs = ["device.h"],
    deps = [
        ":host_memory",
        "//kernels",
        "//kernels:cpu",
        "//kernels:cuda",
        "//proto:engine",
        "//worker/comm:connect",
    ],
)

cc_library(
    name = "host_memory",
    srcs = ["host_memory.cc"],
    hdrs = ["host_memory.h"],
    visibility = ["//benchmarks:__pkg__"],
    deps = ["//tools/bazel:torch"],
)

cc_binary(
    name = "baton-engine",
    srcs = [
        "batches.cc",
        "batches.h",
        "checkpoints.cc",
        "checkpoints.h",
        "main.cc",
        "rank.cc",
        "rank.h",
        "worker_link.cc",
        "worker_link.h",
    ],
    visibility = ["//:__pkg__"],
    deps = [
        ":device",
        ":host_memory",
        ":trainer",
        "//base:message_channel",
        "//base:status_macros",
        "//checkpoint:claim",
        "//checkpoint:directory",
        "//checkpoint:initial_weights",
        "//checkpoint:reader",
        "//checkpoint:writer",
        "//data:corpus",
        "//data:prefetcher",
        "//preflight:resume",
        "//proto:engine",
        "//spec:learning_rate",
        "//worker/comm",
        "//worker/comm:connect",
        "//worker/model",
        "//worker/optimizer",
    ],
)

cc_test(
    name = "trainer_test",
    size = "medium",
    srcs = [
        "collectives_test.cc",
        "experiment.cc",
        "experiment.h",
        "trainer_test.cc",
    ],
    deps = [
        ":device",
        ":trainer",
        "//base:testing",
        "//checkpoint:random_weights",
        "//kernels:cpu",
        "//kernels:reference",
        "//kernels:testing",
        "//schedules:compile",
        "//schedules:verifier",
        "//worker/comm:recording_backend",
        "//worker/moe",
        "//worker/optimizer",
    ],
)
