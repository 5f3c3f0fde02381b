package(default_visibility = [
    "//worker/engine:__subpackages__",
    "//worker/fp8:__pkg__",
    "//worker/model:__pkg__",
    "//worker/moe:__pkg__",
    "//worker/nn:__pkg__",
    "//worker/optimizer:__pkg__",
])

cc_library(
    name = "comm",
    srcs = ["communicator.cc"],
    hdrs = [
        "communicator.h",
        "error.h",
    ],
    deps = [
        "//base:activity",
        "//schedules:mesh",
        "//schedules:sharding",
        "//tools/bazel:torch",
    ],
)

cc_library(
    name = "gloo_declarations",
    hdrs = glob(["gloo_declarations/**"]),
    includes = ["gloo_declarations"],
    visibility = ["//visibility:private"],
)

cc_library(
    name = "connect",
    srcs = [
        "backends.cc",
        "pairwise.cc",
        "rendezvous.cc",
        "shared_pages.cc",
    ],
    hdrs = [
        "backends.h",
        "pairwise.h",
        "rendezvous.h",
        "shared_pages.h",
    ],
    implementation_deps = [":gloo_declarations"],
    visibility = ["//worker/engine:__subpackages__"],
    deps = [
        ":comm",
        "//base:address",
        "//base:owned_fd",
    ],
)

cc_library(
    name = "recording_backend",
    testonly = True,
    hdrs = ["recording_backend.h"],
    deps = [
        "//schedules:verifier",
        "//tools/bazel:torch",
    ],
)
