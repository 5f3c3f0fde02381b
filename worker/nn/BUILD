package(default_visibility = [
    "//worker/engine:__pkg__",
    "//worker/model:__pkg__",
    "//worker/moe:__pkg__",
    "//worker/optimizer:__pkg__",
])

cc_library(
    name = "parameter",
    srcs = ["parameter.cc"],
    hdrs = ["parameter.h"],
    deps = [
        "//checkpoint:box",
        "//kernels",
        "//schedules:sharding",
        "//spec:parameters",
        "//worker/comm",
    ],
)

cc_library(
    name = "nn",
    srcs = [
        "autograd.cc",
        "chain.cc",
        "operations.cc",
        "trace.cc",
    ],
    hdrs = [
        "autograd.h",
        "chain.h",
        "host_copy.h",
        "operations.h",
        "phase_timer.h",
        "trace.h",
    ],
    deps = [
        ":parameter",
        "//kernels",
        "//worker/comm",
    ],
)
