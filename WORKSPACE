workspace(name = "baton")

load("//tools/bazel:environment.bzl", "environment_repository")

local_repository(
    name = "rules_cc",
    path = "tools/bazel/stubs/rules_cc",
)

environment_repository(
    name = "libs",
    build_file = "//tools/bazel:libs.BUILD",
    variable = "BATON_LIBS",
)

environment_repository(
    name = "lint",
    build_file = "//tools/bazel:lint.BUILD",
    variable = "BATON_LINT",
)

environment_repository(
    name = "torch_cpu",
    build_file = "//tools/bazel:torch_cpu.BUILD",
    variable = "BATON_TORCH_CPU",
)

environment_repository(
    name = "torch_cuda",
    build_file = "//tools/bazel:torch_cuda.BUILD",
    variable = "BATON_TORCH_CUDA",
)
