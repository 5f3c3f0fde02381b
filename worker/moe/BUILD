cc_library(
    name = "moe",
    srcs = [
        "dispatch.cc",
        "dispatch.h",
        "moe_layer.cc",
    ],
    hdrs = ["moe_layer.h"],
    visibility = ["//worker/model:__pkg__"],
    deps = [
        "//kernels",
        "//proto:job",
        "//worker/comm",
        "//worker/nn",
        "//worker/nn:parameter",
    ],
)
