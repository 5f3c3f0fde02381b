cc_binary(
    name = "products",
    srcs = ["products.cc"],
    deps = [
        "//kernels:cpu",
        "//worker/engine:host_memory",
    ],
)
