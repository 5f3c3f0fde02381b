package(default_visibility = ["//visibility:private"])

USERS = [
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
    name = "tokenizer_facts",
    srcs = ["tokenizer_facts.cc"],
    hdrs = ["tokenizer_facts.h"],
    visibility = USERS + ["//controller:__pkg__"],
    deps = [
        "//base:file_system",
        "//base:status_macros",
        "//data/text:decoding",
        "@libs//:simdjson",
    ],
)

# The helper's source as a string literal, so that an installed program needs no file beside it.
genrule(
    name = "tokenizer_helper",
    srcs = ["tokenizer_helper.py"],
    outs = ["tokenizer_helper.inc"],
    cmd = "(printf 'R\"python('; cat $<; echo ')python\"') > $@",
)

cc_library(
    name = "tokenizer",
    srcs = [
        "tokenizer.cc",
        "tokenizer_helper.inc",
        "tokenizer_process.cc",
        "tokenizer_process.h",
    ],
    hdrs = ["tokenizer.h"],
    visibility = USERS,
    deps = [
        ":tokenizer_facts",
        "//base:child_process",
        "//base:owned_fd",
        "//base:status_macros",
        "//data/text:decoding",
    ],
)

cc_library(
    name = "text_encoder",
    srcs = [
        "text_batches.cc",
        "text_batches.h",
        "text_cutter.cc",
        "text_cutter.h",
        "text_encoder.cc",
    ],
    hdrs = [
        "text_encoder.h",
        "text_options.h",
    ],
    visibility = USERS,
    deps = [
        ":tokenizer",
        ":tokenizer_facts",
        "//base:activity",
        "//base:status_macros",
        "//data/text:decoding",
        "//data/text:document_reader",
    ],
)

cc_library(
    name = "token_writer",
    srcs = [
        "staged_pair.cc",
        "token_writer.cc",
    ],
    hdrs = [
        "staged_pair.h",
        "token_writer.h",
    ],
    visibility = USERS,
    deps = [
        "//base:file_system",
        "//base:status_macros",
    ],
)

cc_library(
    name = "source",
    srcs = [
        "megatron_file.cc",
        "megatron_index.cc",
        "pooled_file.cc",
        "source.cc",
        "stray_id.cc",
        "text_file.cc",
    ],
    hdrs = [
        "in_parallel.h",
        "megatron_index.h",
        "pooled_file.h",
        "source.h",
        "stray_id.h",
        "text_file.h",
        "token_file.h",
    ],
    deps = [
        ":source_files",
        ":text_encoder",
        "//base:activity",
        "//base:arithmetic",
        "//base:file_system",
        "//base:git_lfs",
        "//base:machine",
        "//base:status_macros",
        "//proto:job",
    ],
)

cc_library(
    name = "token_check",
    srcs = ["token_check.cc"],
    hdrs = ["token_check.h"],
    visibility = USERS,
    deps = [
        ":source",
        "//base:status_macros",
    ],
)

cc_library(
    name = "token_merge",
    srcs = ["token_merge.cc"],
    hdrs = ["token_merge.h"],
    visibility = USERS,
    deps = [
        ":source",
        ":token_check",
        ":token_writer",
        "//base:status_macros",
    ],
)

cc_library(
    name = "span_corruption",
    srcs = ["span_corruption.cc"],
    hdrs = [
        "sample.h",
        "span_corruption.h",
    ],
    visibility = USERS,
    deps = [
        "//base:stable_hash",
        "//proto:job",
        "@libs//:absl",
    ],
)

cc_library(
    name = "corpus",
    srcs = [
        "corpus.cc",
        "sample_set.cc",
        "sampler.cc",
        "splits.cc",
    ],
    hdrs = [
        "corpus.h",
        "sample_set.h",
        "sampler.h",
        "splits.h",
    ],
    visibility = USERS,
    deps = [
        ":order",
        ":source",
        ":source_files",
        ":source_weights",
        ":span_corruption",
        "//base:stable_hash",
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
        ":source_weights",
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

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    visibility = ["//worker/engine/simulated:__pkg__"],
    deps = [
        ":corpus",
        "//base:testing",
    ],
)

cc_test(
    name = "data_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":corpus",
        ":order",
        ":prefetcher",
        ":source",
        ":span_corruption",
        ":stream",
        ":testing",
        ":tokenizer_facts",
        "//base:damage",
        "//base:testing",
    ],
)

cc_library(
    name = "source_weights",
    hdrs = ["source_weights.h"],
    visibility = USERS,
    deps = ["//proto:job"],
)
