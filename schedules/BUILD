package(default_visibility = [
    "//cli:__subpackages__",
    "//controller:__subpackages__",
    "//planner:__subpackages__",
    "//preflight:__subpackages__",
    "//spec:__subpackages__",
    "//worker:__subpackages__",
])

cc_library(
    name = "mesh",
    srcs = ["mesh.cc"],
    hdrs = ["mesh.h"],
    deps = ["//proto:job"],
)

cc_library(
    name = "sharding",
    srcs = ["sharding.cc"],
    hdrs = ["sharding.h"],
    deps = [
        ":mesh",
        "//proto:job",
        "//spec:parameters",
    ],
)

cc_library(
    name = "verifier",
    srcs = [
        "deadlock.cc",
        "verifier.cc",
    ],
    hdrs = [
        "deadlock.h",
        "verifier.h",
    ],
    deps = [
        ":mesh",
        "//base:status_macros",
        "//proto:program",
    ],
)

cc_library(
    name = "compile",
    srcs = [
        "compile.cc",
        "one_f_one_b.cc",
    ],
    hdrs = [
        "compile.h",
        "one_f_one_b.h",
    ],
    deps = [
        ":mesh",
        ":verifier",
        "//base:status_macros",
        "//proto:job",
        "//proto:program",
    ],
)

cc_test(
    name = "schedules_test",
    size = "small",
    srcs = ["schedules_test.cc"],
    deps = [
        ":compile",
        ":mesh",
        ":verifier",
        "//base:testing",
    ],
)
