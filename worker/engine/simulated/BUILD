load("//tools/bazel:cuda.bzl", "CPU_BUILD_ONLY")

# Linking this makes it the process's accelerator, so it shares no binary with tests of a real GPU.
cc_library(
    name = "accelerator",
    testonly = True,
    srcs = [
        "accelerator.cc",
        "attention.cc",
        "delayed_backend.cc",
        "memory.cc",
        "memory.h",
        "operators.cc",
        "operators.h",
        "products.cc",
    ],
    hdrs = [
        "accelerator.h",
        "delayed_backend.h",
    ],
    # LibTorch's own code takes the time, and its registration templates are slow to optimise.
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = ["//tools/bazel:torch"],
    alwayslink = True,
)

cc_test(
    name = "simulated_test",
    size = "medium",
    srcs = [
        "accelerator_test.cc",
        "attention_test.cc",
        "batches_test.cc",
    ],
    target_compatible_with = CPU_BUILD_ONLY,
    deps = [
        ":accelerator",
        "//base:testing",
        "//data:testing",
        "//kernels:reference",
        "//kernels:testing",
        "//worker/comm",
        "//worker/comm:connect",
        "//worker/comm:recording_backend",
        "//worker/engine:batches",
        "//worker/nn",
        "//worker/nn:parameter",
    ],
)

cc_test(
    name = "training_test",
    size = "large",
    srcs = ["training_test.cc"],
    target_compatible_with = CPU_BUILD_ONLY,
    deps = [
        ":accelerator",
        "//base:testing",
        "//kernels/cuda:emulated",
        "//kernels/fp8:emulated",
        "//kernels/fp8:scaled_stand_in",
        "//schedules:sharding",
        "//worker/engine:experiment",
    ],
)
