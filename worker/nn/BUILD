package(default_visibility = [
    "//worker/engine:__subpackages__",
    "//worker/fp8:__pkg__",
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
        "//parameters",
        "//schedules:sharding",
        "//worker/comm",
    ],
)

cc_library(
    name = "nn",
    srcs = [
        "attend.cc",
        "autograd.cc",
        "chain.cc",
        "documents.cc",
        "linear.cc",
        "operations.cc",
        "token_rows.cc",
        "trace.cc",
    ],
    hdrs = [
        "attend.h",
        "autograd.h",
        "chain.h",
        "documents.h",
        "host_copy.h",
        "operations.h",
        "phase_timer.h",
        "products.h",
        "token_rows.h",
        "trace.h",
    ],
    deps = [
        ":parameter",
        "//base:arithmetic",
        "//base:stable_hash",
        "//kernels",
        "//spec:logits",
        "//worker/comm",
    ],
)
