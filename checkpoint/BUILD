package(default_visibility = [
    "//benchmarks:__subpackages__",
    "//cli:__subpackages__",
    "//preflight:__subpackages__",
    "//spec:__subpackages__",
    "//worker:__subpackages__",
])

cc_library(
    name = "box",
    srcs = ["box.cc"],
    hdrs = ["box.h"],
    deps = ["@libs//:absl"],
)

cc_library(
    name = "directory",
    srcs = ["directory.cc"],
    hdrs = ["directory.h"],
    deps = [
        "//base:file_system",
        "//base:status_macros",
    ],
)

cc_library(
    name = "manifest",
    srcs = [
        "manifest.cc",
        "manifest_checks.cc",
    ],
    hdrs = ["manifest.h"],
    deps = [
        ":box",
        ":directory",
        ":safetensors",
        "//base:file_system",
        "//base:status_macros",
        "//proto:checkpoint",
    ],
)

cc_library(
    name = "safetensors",
    srcs = ["safetensors.cc"],
    hdrs = ["safetensors.h"],
    deps = [
        "//base:file_system",
        "//base:git_lfs",
        "//base:status_macros",
        "//base:text",
        "@libs//:simdjson",
    ],
)

cc_library(
    name = "history",
    srcs = ["history.cc"],
    hdrs = ["history.h"],
    deps = [
        "//base:file_system",
        "//base:scratch_file",
        "//base:status_macros",
        "//proto:metrics",
    ],
)

cc_library(
    name = "writer",
    srcs = ["writer.cc"],
    hdrs = ["writer.h"],
    deps = [
        ":box",
        ":directory",
        ":history",
        ":manifest",
        ":safetensors",
        "//base:activity",
        "//base:file_system",
        "//base:status_macros",
        "//parameters",
        "//proto:checkpoint",
    ],
)

cc_library(
    name = "pin",
    srcs = ["pin.cc"],
    hdrs = ["pin.h"],
    deps = [
        ":directory",
        "//base:file_system",
        "//base:status_macros",
    ],
)

cc_library(
    name = "resume_points",
    srcs = ["resume_points.cc"],
    hdrs = ["resume_points.h"],
    deps = [
        ":directory",
        ":reader",
        "//base:status_macros",
        "//proto:job",
    ],
)

cc_library(
    name = "claim",
    srcs = ["claim.cc"],
    hdrs = ["claim.h"],
    deps = [
        ":directory",
        ":manifest",
        ":pin",
        "//base:file_system",
        "//base:status_macros",
        "//proto:checkpoint",
    ],
)

cc_library(
    name = "weight_source",
    hdrs = ["weight_source.h"],
    deps = [
        ":box",
        "//parameters",
    ],
)

cc_library(
    name = "reader",
    srcs = ["reader.cc"],
    hdrs = ["reader.h"],
    deps = [
        ":directory",
        ":manifest",
        ":safetensors",
        ":weight_source",
        "//base:file_system",
        "//base:status_macros",
        "//proto:checkpoint",
        "//proto:metrics",
    ],
)

cc_library(
    name = "hugging_face_folder",
    srcs = ["hugging_face_folder.cc"],
    hdrs = ["hugging_face_folder.h"],
    deps = [
        ":box",
        ":safetensors",
        "//base:file_system",
        "//base:status_macros",
    ],
)

cc_library(
    name = "hugging_face",
    srcs = [
        "hugging_face.cc",
        "hugging_face_names.cc",
    ],
    hdrs = [
        "hugging_face.h",
        "hugging_face_names.h",
    ],
    deps = [
        ":hugging_face_folder",
        ":safetensors",
        ":weight_source",
        "//base:file_system",
        "//base:status_macros",
        "//parameters",
    ],
)

cc_library(
    name = "random_weights",
    srcs = ["random_weights.cc"],
    hdrs = ["random_weights.h"],
    # Vectorised, but with no fused multiply-add, so that every CPU gives the same bits.
    copts = [
        "-O3",
        "-ffp-contract=off",
        "-fno-math-errno",
    ],
    deps = [
        ":weight_source",
        "//base:stable_hash",
        "//base:status_macros",
    ],
)

cc_library(
    name = "initial_weights",
    srcs = [
        "initial_weights.cc",
        "upcycled_weights.cc",
        "upcycled_weights.h",
    ],
    hdrs = ["initial_weights.h"],
    deps = [
        ":directory",
        ":hugging_face",
        ":hugging_face_folder",
        ":random_weights",
        ":reader",
        ":weight_source",
        "//base:status_macros",
    ],
)

cc_test(
    name = "checkpoint_test",
    srcs = glob(["*_test.cc"]) + ["testing.h"],
    deps = [
        ":claim",
        ":history",
        ":hugging_face",
        ":initial_weights",
        ":manifest",
        ":pin",
        ":random_weights",
        ":reader",
        ":resume_points",
        ":safetensors",
        ":writer",
        "//base:damage",
        "//base:file_faults",
        "//base:testing",
        "//parameters",
    ],
)
