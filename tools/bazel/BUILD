package(default_visibility = ["//visibility:public"])

config_setting(
    name = "cuda",
    define_values = {"baton_device": "cuda"},
)

# No platform has this. @platforms//:incompatible would download rules_license.
constraint_setting(name = "impossible")

constraint_value(
    name = "never",
    constraint_setting = ":impossible",
)

alias(
    name = "torch",
    actual = select({
        ":cuda": "@torch_cuda//:torch",
        "//conditions:default": "@torch_cpu//:torch",
    }),
    visibility = [":knows_tensors"],
)

package_group(
    name = "knows_tensors",
    packages = [
        "//benchmarks/...",
        "//kernels/...",
        "//tools/gpu_check/...",
        "//worker/comm/...",
        "//worker/engine/...",
        "//worker/fp8/...",
        "//worker/model/...",
        "//worker/moe/...",
        "//worker/nn/...",
        "//worker/optimizer/...",
    ],
)

package_group(
    name = "knows_grpc",
    packages = [
        "//benchmarks/scale/...",
        "//cli/...",
        "//controller/...",
        "//proto/...",
        "//worker/agent/...",
    ],
)
