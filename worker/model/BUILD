cc_library(
    name = "model",
    srcs = [
        "attention.cc",
        "device_batch.cc",
        "positions.cc",
        "transformer.cc",
    ],
    hdrs = [
        "attention.h",
        "device_batch.h",
        "microbatch.h",
        "positions.h",
        "samples.h",
        "transformer.h",
    ],
    visibility = ["//worker/engine:__subpackages__"],
    deps = [
        "//base:stable_hash",
        "//kernels",
        "//parameters",
        "//proto:job",
        "//worker/comm",
        "//worker/moe",
        "//worker/nn",
        "//worker/nn:parameter",
    ],
)
