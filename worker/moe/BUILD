cc_library(
    name = "moe",
    srcs = [
        "dispatch.cc",
        "mlp.cc",
        "moe_layer.cc",
        "router.cc",
        "router_loss.cc",
        "router_loss.h",
        "selection.cc",
        "selection.h",
    ],
    hdrs = [
        "dispatch.h",
        "mlp.h",
        "moe_layer.h",
        "router.h",
    ],
    visibility = [
        "//tools/gpu_check:__pkg__",
        "//worker/engine:__pkg__",
        "//worker/model:__pkg__",
    ],
    deps = [
        "//base:activity",
        "//kernels",
        "//proto:job",
        "//spec:routing",
        "//worker/comm",
        "//worker/nn",
        "//worker/nn:parameter",
    ],
)

cc_test(
    name = "router_test",
    size = "small",
    srcs = ["router_test.cc"],
    deps = [
        ":moe",
        "//base:testing",
        "//kernels:cpu",
        "//kernels:testing",
    ],
)
