package(default_visibility = [
    "//cli:__subpackages__",
    "//controller:__subpackages__",
    "//planner:__subpackages__",
    "//preflight:__subpackages__",
    "//spec:__subpackages__",
    "//tools/gpu_check:__pkg__",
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
        "//base:arithmetic",
        "//parameters",
        "//proto:job",
    ],
)

cc_library(
    name = "requirements",
    srcs = ["requirements.cc"],
    hdrs = ["requirements.h"],
    deps = ["//proto:job"],
)

cc_library(
    name = "orders",
    srcs = ["orders.cc"],
    hdrs = ["orders.h"],
    deps = [
        ":mesh",
        "//proto:job",
    ],
)

cc_library(
    name = "simulator",
    srcs = ["simulator.cc"],
    hdrs = ["simulator.h"],
    deps = [":orders"],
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
    name = "programs",
    srcs = ["programs.cc"],
    hdrs = ["programs.h"],
    deps = [
        ":mesh",
        ":orders",
        ":simulator",
        "//base:status_macros",
        "//proto:program",
    ],
)

cc_library(
    name = "compile",
    srcs = ["compile.cc"],
    hdrs = ["compile.h"],
    deps = [
        ":mesh",
        ":orders",
        ":programs",
        ":requirements",
        ":verifier",
        "//base:status_macros",
        "//proto:job",
        "//proto:program",
    ],
)

cc_test(
    name = "schedules_test",
    size = "small",
    srcs = glob(["*_test.cc"]) + ["testing.h"],
    deps = [
        ":compile",
        ":mesh",
        ":orders",
        ":programs",
        ":requirements",
        ":sharding",
        ":simulator",
        ":verifier",
        "//base:testing",
    ],
)
