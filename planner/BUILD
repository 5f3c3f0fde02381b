package(default_visibility = [
    "//cli:__subpackages__",
    "//controller:__subpackages__",
])

# What one layout costs. Nothing here needs LibTorch or a device.
cc_library(
    name = "estimator",
    srcs = [
        "activations.cc",
        "estimator.cc",
        "footprints.cc",
        "footprints.h",
        "fp8_bytes.cc",
        "fp8_bytes.h",
        "machine.cc",
        "memory.cc",
        "moe_pass.cc",
        "moe_pass.h",
        "pass.h",
        "state.cc",
        "step.cc",
        "work.cc",
    ],
    hdrs = [
        "activations.h",
        "by_block.h",
        "estimator.h",
        "ledger.h",
        "machine.h",
        "memory.h",
        "shapes.h",
        "state.h",
        "step.h",
        "work.h",
    ],
    deps = [
        "//base:status_macros",
        "//parameters",
        "//proto:job",
        "//schedules:mesh",
        "//schedules:orders",
        "//schedules:sharding",
        "//schedules:simulator",
        "//spec:flops",
        "//spec:fp8",
        "//spec:logits",
        "//spec:routing",
    ],
)

cc_library(
    name = "search",
    srcs = [
        "describe.cc",
        "layouts.cc",
        "search.cc",
    ],
    hdrs = [
        "describe.h",
        "layouts.h",
        "search.h",
    ],
    deps = [
        ":estimator",
        "//base:status_macros",
        "//base:text",
        "//parameters",
        "//proto:job",
        "//schedules:mesh",
        "//schedules:requirements",
        "//spec:encoder_stages",
        "//spec:flops",
        "//spec:layers",
        "//spec:names",
        "//spec:resolve",
    ],
)

cc_library(
    name = "automatic",
    srcs = ["automatic.cc"],
    hdrs = ["automatic.h"],
    deps = [
        ":estimator",
        ":search",
        "//base:status_macros",
        "//proto:job",
    ],
)

cc_test(
    name = "planner_test",
    size = "small",
    srcs = ["planner_test.cc"],
    deps = [
        ":automatic",
        ":estimator",
        ":search",
        "//base:testing",
        "//parameters",
        "//schedules:mesh",
        "//schedules:orders",
        "//spec:resolve",
    ],
)
