load("@baton//tools/bazel:torch.bzl", "torch_library")
load(":prefix.bzl", "PREFIX")

torch_library(
    name = "torch",
    prefix = PREFIX,
)
