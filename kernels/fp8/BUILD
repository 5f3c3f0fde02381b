load("//tools/bazel:cuda.bzl", "CPU_BUILD_ONLY", "cuda_library")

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
        "//base:arithmetic",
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
    deps = [
        ":arithmetic",
        ":emulation",
    ],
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
        ":arithmetic",
        ":emulation",
        "//kernels:cpu",
    ],
)

cc_library(
    name = "quantize_launchers",
    hdrs = ["quantize.h"],
    deps = [
        ":arithmetic",
        "//kernels/cuda:queue",
    ],
)

cuda_library(
    name = "quantize",
    srcs = ["quantize.cu"],
    hdrs = ["quantize.cuh"],
    cuda_deps = ["//kernels/cuda:launch"],
    deps = [
        ":arithmetic",
        ":quantize_launchers",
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
        ":arithmetic",
        ":emulation",
        ":quantize_launchers",
        "//kernels/cuda:tensor_queue",
    ],
)

# CudaKernels for GPUs. In the CPU build, a program that constructs one must link :emulated.
cc_library(
    name = "cuda",
    deps = [
        ":quantize",
        ":wrappers",
    ],
)

cc_library(
    name = "emulated",
    testonly = True,
    deps = [
        ":quantize_emulated",
        ":wrappers",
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
        ":arithmetic",
        ":cpu",
        ":quantize_sanitized",
        ":reference",
        ":scaled_stand_in",
        ":wrappers",
        "//kernels:reference",
        "//kernels:testing",
        "//kernels/cuda:sanitized",
        "//kernels/cuda/emulation",
    ],
)
