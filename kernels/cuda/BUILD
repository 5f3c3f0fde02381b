load("//tools/bazel:cuda.bzl", "CPU_BUILD_ONLY", "SANITIZED_COPTS", "cuda_library")

package(default_visibility = ["//tools/bazel:knows_tensors"])

cc_library(
    name = "queue",
    hdrs = ["queue.h"],
)

cc_library(
    name = "tensor_queue",
    srcs = ["tensor_queue.cc"],
    hdrs = ["tensor_queue.h"],
    deps = [
        ":queue",
        "//tools/bazel:torch",
    ],
)

cuda_library(
    name = "launch",
    srcs = ["launch.cu"],
    hdrs = [
        "launch.cuh",
        "packs.cuh",
        "threads.cuh",
    ],
    deps = [
        ":queue",
        "//base:arithmetic",
        "//kernels:arithmetic",
    ],
)

cc_library(
    name = "launchers",
    hdrs = ["launchers.h"],
    deps = [
        ":queue",
        "//kernels:formulas",
    ],
)

cuda_library(
    name = "operations",
    srcs = [
        "adamw.cu",
        "column_sums.cu",
        "cross_entropy.cu",
        "permute.cu",
        "rms_norm.cu",
        "rope.cu",
        "route.cu",
        "scatter_add.cu",
        "sort.cu",
        "store_groups.cu",
        "swiglu.cu",
        "uniform.cu",
    ],
    hdrs = [
        "column_sums.cuh",
        "sort.cuh",
    ],
    cuda_deps = [":launch"],
    deps = [":launchers"],
)

cc_library(
    name = "wrappers",
    srcs = [
        "cuda_kernels.cc",
        "products.cc",
    ],
    hdrs = ["cuda_kernels.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":launchers",
        ":tensor_queue",
        "//kernels",
    ],
)

# CudaKernels for GPUs. In the CPU build, a program that constructs one must link :emulated.
cc_library(
    name = "cuda",
    deps = [
        ":operations",
        ":wrappers",
    ],
)

cc_library(
    name = "emulated",
    testonly = True,
    deps = [
        ":operations_emulated",
        ":wrappers",
    ],
)

# As :emulated, under ASan and UBSan.
cc_library(
    name = "sanitized",
    testonly = True,
    deps = [
        ":operations_sanitized",
        ":wrappers",
    ],
)

cc_test(
    name = "emulation_test",
    size = "small",
    srcs = ["emulation_test.cu"],
    copts = SANITIZED_COPTS + [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    target_compatible_with = CPU_BUILD_ONLY,
    deps = [
        ":launch_sanitized",
        "@libs//:gtest_main",
    ],
)

# Part of //kernels:kernels_test, since each program that links LibTorch is slow to build and start.
cc_library(
    name = "tests",
    testonly = True,
    srcs = ["cuda_kernels_test.cc"],
    deps = [
        ":sanitized",
        "@libs//:gtest",
    ],
    alwayslink = True,
)
