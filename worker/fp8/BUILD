package(default_visibility = [
    "//tools/gpu_check:__pkg__",
    "//worker/engine:__subpackages__",
])

cc_library(
    name = "recipe",
    srcs = ["recipe.cc"],
    hdrs = ["recipe.h"],
    deps = [
        "//kernels/fp8",
        "//proto:job",
        "//spec:names",
    ],
)

cc_library(
    name = "fp8",
    srcs = [
        "amax_histories.cc",
        "compared_products.cc",
        "fp8_training.cc",
        "quantized_products.cc",
    ],
    hdrs = [
        "amax_histories.h",
        "compared_products.h",
        "fp8_training.h",
        "quantized_products.h",
    ],
    deps = [
        ":recipe",
        "//proto:checkpoint",
        "//proto:metrics",
        "//spec:fp8",
        "//worker/comm",
        "//worker/nn",
        "//worker/nn:parameter",
    ],
)

cc_test(
    name = "fp8_test",
    size = "small",
    srcs = ["fp8_test.cc"],
    deps = [
        ":fp8",
        "//base:testing",
        "//kernels:cpu",
        "//kernels:testing",
        "//kernels/fp8:cpu",
    ],
)
