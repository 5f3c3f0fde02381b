package(default_visibility = [
    "//cli:__subpackages__",
    "//controller:__subpackages__",
])

cc_library(
    name = "step_json",
    srcs = ["step_json.cc"],
    hdrs = ["step_json.h"],
    deps = [
        ":fp8_errors",
        "//base:text",
        "//proto:metrics",
        "@libs//:absl",
    ],
)

cc_library(
    name = "evaluation",
    hdrs = ["evaluation.h"],
    deps = [
        "//proto:client",
        "//proto:metrics",
    ],
)

cc_library(
    name = "fp8_errors",
    hdrs = ["fp8_errors.h"],
    deps = [
        "//proto:job",
        "//proto:metrics",
    ],
)

cc_library(
    name = "kernel_fallback",
    hdrs = ["kernel_fallback.h"],
    deps = [
        "//proto:engine",
        "@libs//:absl",
    ],
)

cc_library(
    name = "slowest_rank",
    hdrs = ["slowest_rank.h"],
    deps = ["//proto:metrics"],
)

cc_library(
    name = "snapshot",
    hdrs = ["snapshot.h"],
    deps = [
        "//proto:client",
        "@libs//:absl",
    ],
)

cc_library(
    name = "exporter",
    srcs = [
        "exporter.cc",
        "families.cc",
    ],
    hdrs = [
        "exporter.h",
        "families.h",
    ],
    deps = [
        ":fp8_errors",
        ":slowest_rank",
        ":snapshot",
        ":totals",
        "//base:address",
        "//base:status_macros",
        "//base:timestamps",
        "//base:version",
        "//spec:names",
        "@libs//:prometheus",
    ],
)

cc_test(
    name = "metrics_test",
    size = "small",
    srcs = ["metrics_test.cc"],
    deps = [
        ":exporter",
        ":step_json",
        "//base:testing",
    ],
)

cc_library(
    name = "totals",
    srcs = ["totals.cc"],
    hdrs = ["totals.h"],
    deps = [
        "//base:timestamps",
        "//proto:client",
    ],
)

cc_library(
    name = "tensorboard",
    srcs = ["tensorboard.cc"],
    hdrs = ["tensorboard.h"],
    deps = [
        ":fp8_errors",
        ":slowest_rank",
        "//base:file_system",
        "//base:status_macros",
        "//proto:metrics",
    ],
)
