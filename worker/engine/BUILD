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
    visibility = ["//tools/gpu_check:__pkg__"],
    deps = [
        ":device",
        "//base:activity",
        "//base:status_macros",
        "//kernels",
        "//parameters",
        "//proto:job",
        "//proto:metrics",
        "//proto:program",
        "//schedules:sharding",
        "//worker/comm",
        "//worker/fp8",
        "//worker/model",
        "//worker/nn",
        "//worker/nn:parameter",
        "//worker/optimizer",
    ],
)

cc_library(
    name = "predictor",
    srcs = ["predictor.cc"],
    hdrs = ["predictor.h"],
    visibility = ["//worker/engine:__subpackages__"],
    deps = [
        ":device",
        "//base:status_macros",
        "//checkpoint:box",
        "//checkpoint:weight_source",
        "//parameters",
        "//proto:job",
        "//spec:one_process",
        "//worker/model",
        "//worker/nn",
    ],
)

cc_library(
    name = "batches",
    srcs = ["batches.cc"],
    hdrs = ["batches.h"],
    visibility = ["//worker/engine:__subpackages__"],
    deps = [
        "//base:arithmetic",
        "//base:status_macros",
        "//data:corpus",
        "//data:prefetcher",
        "//data:stream",
        "//proto:job",
        "//worker/model",
        "//worker/nn",
    ],
)

cc_library(
    name = "device",
    srcs = [
        "device.cc",
        "gpu_products.cc",
        "peak_flops.cc",
        "self_check.cc",
    ],
    hdrs = [
        "device.h",
        "gpu_products.h",
        "peak_flops.h",
        "self_check.h",
    ],
    visibility = ["//worker/engine:__subpackages__"],
    deps = [
        ":host_memory",
        "//kernels",
        "//kernels:cpu",
        "//kernels/check",
        "//kernels/cuda",
        "//kernels/fp8:cpu",
        "//kernels/fp8:cuda",
        "//kernels/fp8:reference",
        "//proto:engine",
        "//worker/comm:connect",
        "//worker/fp8:recipe",
    ],
)

cc_library(
    name = "block_heap",
    srcs = ["block_heap.cc"],
    hdrs = ["block_heap.h"],
    deps = [
        "//base:arithmetic",
        "@libs//:absl",
    ],
)

cc_test(
    name = "block_heap_test",
    size = "small",
    srcs = ["block_heap_test.cc"],
    deps = [
        ":block_heap",
        "@libs//:gtest_main",
    ],
)

cc_library(
    name = "host_memory",
    srcs = ["host_memory.cc"],
    hdrs = ["host_memory.h"],
    visibility = [
        "//benchmarks:__pkg__",
        "//tools/gpu_check:__pkg__",
        "//worker/engine/main:__pkg__",
    ],
    deps = [
        ":block_heap",
        "//base:arithmetic",
        "//tools/bazel:torch",
    ],
)

cc_library(
    name = "rank",
    srcs = [
        "failures.cc",
        "heart.cc",
        "rank.cc",
        "saver.cc",
        "start_point.cc",
        "step_meter.cc",
        "tracer.cc",
        "worker_link.cc",
    ],
    hdrs = [
        "failures.h",
        "full_disk.h",
        "heart.h",
        "rank.h",
        "saver.h",
        "start_point.h",
        "step_meter.h",
        "tracer.h",
        "worker_link.h",
    ],
    visibility = ["//worker/engine/main:__pkg__"],
    deps = [
        ":batches",
        ":device",
        ":trainer",
        "//base:activity",
        "//base:message_channel",
        "//base:status_macros",
        "//checkpoint:claim",
        "//checkpoint:directory",
        "//checkpoint:history",
        "//checkpoint:initial_weights",
        "//checkpoint:resume_points",
        "//checkpoint:writer",
        "//data:corpus",
        "//data:stream",
        "//preflight:resume",
        "//proto:engine",
        "//spec:flops",
        "//spec:learning_rate",
        "//worker/comm",
        "//worker/comm:connect",
        "//worker/nn",
        "//worker/optimizer",
    ],
)

cc_library(
    name = "experiment",
    testonly = True,
    srcs = ["experiment.cc"],
    hdrs = ["experiment.h"],
    visibility = [
        "//tools/gpu_check:__pkg__",
        "//worker/engine/simulated:__pkg__",
    ],
    deps = [
        ":trainer",
        "//base:testing",
        "//checkpoint:random_weights",
        "//kernels:testing",
        "//schedules:compile",
        "//schedules:verifier",
        "//worker/comm:recording_backend",
        "//worker/optimizer",
    ],
)

cc_test(
    name = "trainer_test",
    size = "medium",
    timeout = "long",
    srcs = [
        "collectives_test.cc",
        "models_test.cc",
        "one_rank.h",
        "precision_test.cc",
        "trainer_test.cc",
    ],
    deps = [
        ":device",
        ":experiment",
        ":predictor",
        ":trainer",
        "//base:testing",
        "//checkpoint:random_weights",
        "//kernels:cpu",
        "//kernels:testing",
        "//kernels/fp8:cpu",
        "//schedules:compile",
        "//spec:logits",
        "//worker/moe",
        "//worker/optimizer",
    ],
)
