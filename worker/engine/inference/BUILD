# What baton-engine does for `baton eval` and `baton generate`.
cc_library(
    name = "inference",
    srcs = [
        "evaluation.cc",
        "evaluation.h",
        "inference.cc",
        "logits_file.cc",
        "logits_file.h",
    ],
    hdrs = [
        "inference.h",
        "report.h",
    ],
    visibility = ["//worker/engine/main:__pkg__"],
    deps = [
        ":sampling",
        "//base:file_system",
        "//base:status_macros",
        "//checkpoint:directory",
        "//checkpoint:initial_weights",
        "//checkpoint:safetensors",
        "//data:corpus",
        "//proto:inference",
        "//worker/engine:batches",
        "//worker/engine:device",
        "//worker/engine:predictor",
    ],
)

cc_library(
    name = "sampling",
    srcs = ["sampling.cc"],
    hdrs = ["sampling.h"],
    deps = [
        "//base:stable_hash",
        "//proto:inference",
    ],
)

cc_test(
    name = "sampling_test",
    size = "small",
    srcs = ["sampling_test.cc"],
    deps = [
        ":sampling",
        "//base:testing",
    ],
)
