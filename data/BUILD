package(default_visibility = ["//visibility:private"])

USERS = [
    "//benchmarks:__subpackages__",
    "//cli:__subpackages__",
    "//preflight:__subpackages__",
    "//spec:__subpackages__",
    "//worker:__subpackages__",
]

cc_library(
    name = "source_files",
    srcs = ["source_files.cc"],
    hdrs = ["source_files.h"],
    visibility = USERS + ["//controller:__pkg__"],
    deps = [
        "//base:file_system",
        "//base:status_macros",
    ],
)

cc_library(
    name = "order",
    srcs = ["order.cc"],
    hdrs = ["order.h"],
    deps = [
        "//base:stable_hash",
        "@libs//:absl",
    ],
)

cc_library(
    name = "source",
    srcs = [
        "json_lines.cc",
        "megatron_file.cc",
        "source.cc",
        "text_decoding.cc",
        "text_file.cc",
    ],
    hdrs = [
        "json_lines.h",
        "source.h",
        "text_decoding.h",
        "token_file.h",
    ],
    deps = [
        ":source_files",
        "//base:activity",
        "//base:file_system",
        "//base:status_macros",
        "@libs//:simdjson",
    ],
)

cc_library(
    name = "corpus",
    srcs = ["corpus.cc"],
    hdrs = ["corpus.h"],
    visibility = USERS,
    deps = [
        ":order",
        ":source",
        ":source_files",
        "//base:status_macros",
        "//proto:checkpoint",
        "//proto:job",
    ],
)

cc_library(
    name = "stream",
    srcs = ["stream.cc"],
    hdrs = ["stream.h"],
    visibility = USERS,
    deps = [
        ":order",
        "//proto:checkpoint",
        "//proto:job",
    ],
)

cc_library(
    name = "prefetcher",
    srcs = ["prefetcher.cc"],
    hdrs = ["prefetcher.h"],
    visibility = USERS,
    deps = [
        ":corpus",
        ":stream",
        "//base:status_macros",
    ],
)

cc_test(
    name = "data_test",
    srcs = glob(["*_test.cc"]) + ["testing.h"],
    deps = [
        ":corpus",
        ":order",
        ":prefetcher",
        ":source",
        ":source_files",
        ":stream",
        "//base:damage",
        "//base:testing",
    ],
)
