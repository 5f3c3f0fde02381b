package(default_visibility = ["//tools/bazel:knows_tensors"])

cc_library(
    name = "check",
    srcs = [
        "check.cc",
        "fallback.cc",
        "fp8_check.cc",
        "trial.cc",
        "trial.h",
    ],
    hdrs = [
        "check.h",
        "fallback.h",
        "names.h",
    ],
    # The time goes to the kernels, and this compiles faster.
    copts = ["-O1"],
    deps = [
        "//base:stable_hash",
        "//kernels",
        "//kernels:reference",
        "//kernels/fp8",
    ],
)

cc_test(
    name = "check_test",
    size = "small",
    srcs = [
        "check_test.cc",
        "fp8_check_test.cc",
    ],
    # Idle threads would spin through a hundred small checks.
    env = {"OMP_NUM_THREADS": "1"},
    deps = [
        ":check",
        "//kernels:cpu",
        "//kernels:reference",
        "//kernels:testing",
        "//kernels/fp8:cpu",
        "//kernels/fp8:reference",
    ],
)
