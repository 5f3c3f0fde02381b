cc_library(
    name = "model",
    srcs = [
        "attention.cc",
        "gpt.cc",
    ],
    hdrs = [
        "attention.h",
        "gpt.h",
    ],
    visibility = ["//worker/engine:__pkg__"],
    deps = [
        "//kernels",
        "//proto:job",
        "//schedules:sharding",
        "//spec:parameters",
        "//worker/comm",
        "//worker/moe",
        "//worker/nn",
        "//worker/nn:parameter",
    ],
)
