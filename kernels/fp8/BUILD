load("//tools/bazel:cuda.bzl", "CPU_BUILD_ONLY")

package(default_visibility = ["//tools/bazel:knows_tensors"])

cc_library(
    name = "rule",
    hdrs = ["rule.h"],
)

cc_library(
    name = "fp8",
    hdrs = ["fp8_kernels.h"],
    deps = [
        ":rule",
        "//kernels",
    ],
)

cc_library(
    name = "arithmetic",
    hdrs = [
        "arithmetic.h",
        "layout.h",
    ],
    deps = [
        ":rule",
        "//kernels:arithmetic",
    ],
)

cc_library(
    name = "emulation",
    srcs = ["emulation.cc"],
    hdrs = ["emulation.h"],
    deps = [
        ":arithmetic",
        ":fp8",
    ],
)

cc_library(
    name = "reference",
    srcs = ["reference.cc"],
    hdrs = ["reference.h"],
    deps = [":emulation"],
)

cc_library(
    name = "cpu",
    srcs = [
        "cpu.cc",
        "cpu_block.h",
    ],
    hdrs = ["cpu.h"],
    copts = [
        "-O3",
        "-fno-trapping-math",
        "-fopenmp-simd",
    ],
    deps = [
        ":emulation",
        "//kernels:cpu",
    ],
)

cc_library(
    name = "wrappers",
    srcs = [
        "cuda.cc",
        "native.cc",
        "native.h",
    ],
    hdrs = ["cuda.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":emulation",
        "//kernels/cuda:quantize_launchers",
        "//kernels/cuda:tensor_queue",
    ],
)

# CudaKernels for GPUs. In the CPU build, a program that constructs one must link :emulated.
cc_library(
    name = "cuda",
    deps = [
        ":wrappers",
        "//kernels/cuda:quantize",
    ],
)

cc_library(
    name = "emulated",
    testonly = True,
    deps = [
        ":wrappers",
        "//kernels/cuda:quantize_emulated",
    ],
)

cc_library(
    name = "scaled_stand_in",
    testonly = True,
    srcs = ["scaled_stand_in.cc"],
    hdrs = ["scaled_stand_in.h"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    target_compatible_with = CPU_BUILD_ONLY,
    deps = [
        ":arithmetic",
        "//tools/bazel:torch",
    ],
    alwayslink = True,
)

cc_test(
    name = "fp8_test",
    size = "medium",
    srcs = [
        "arithmetic_test.cc",
        "cuda_test.cc",
        "kernels_test.cc",
        "testing.h",
    ],
    deps = [
        ":cpu",
        ":reference",
        ":scaled_stand_in",
        ":wrappers",
        "//kernels:reference",
        "//kernels:testing",
        "//kernels/cuda:quantize_sanitized",
        "//kernels/cuda:sanitized",
        "//kernels/cuda/emulation",
    ],
)
