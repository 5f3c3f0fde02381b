package(default_visibility = ["//tools/bazel:knows_tensors"])

# Loops vectorise only if they need not set errno or keep floating-point exceptions.
VECTORISE = [
    "-O3",
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fno-trapping-math",
]

cc_library(
    name = "kernels",
    srcs = ["kernels.cc"],
    hdrs = [
        "kernels.h",
        "row_groups.h",
    ],
    deps = ["//tools/bazel:torch"],
)

cc_library(
    name = "arithmetic",
    hdrs = [
        "arithmetic.h",
        "element.h",
        "host_device.h",
    ],
    visibility = ["//kernels:__subpackages__"],
)

cc_library(
    name = "formulas",
    hdrs = ["formulas.h"],
    visibility = ["//kernels:__subpackages__"],
    deps = [
        ":arithmetic",
        "//base:stable_hash",
    ],
)

cc_library(
    name = "reference",
    srcs = [
        "reference.cc",
        "reference_attention.cc",
    ],
    hdrs = [
        "reference.h",
        "reference_attention.h",
    ],
    deps = [":kernels"],
)

cc_library(
    name = "cpu",
    srcs = glob(["cpu/*"]),
    hdrs = [
        "cpu/attention.h",
        "cpu/cpu_kernels.h",
        "cpu/isa.h",
        "cpu/parallel.h",
        "cpu/pointers.h",
        "cpu/shuffle.h",
    ],
    # at::parallel_for is a template that holds an OpenMP region.
    copts = VECTORISE + ["-fopenmp"],
    deps = [
        ":arithmetic",
        ":formulas",
        ":kernels",
        "//base:arithmetic",
        "//base:stable_hash",
    ],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        "//tools/bazel:torch",
        "@libs//:gtest_main",
    ],
)

cc_test(
    name = "kernels_test",
    size = "medium",
    srcs = [
        "fast_kernels_test.cc",
        "reference_test.cc",
    ],
    deps = [
        ":arithmetic",
        ":cpu",
        ":reference",
        ":testing",
        "//kernels/cuda/emulation",
    ] + select({
        "//tools/bazel:cuda": ["//kernels/cuda"],
        "//conditions:default": [
            "//kernels/cuda:sanitized",
            "//kernels/cuda:tests",
        ],
    }),
)
